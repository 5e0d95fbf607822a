// Tables, migrations, transactions and notifications, on SQLite and PostgreSQL. It holds no rule of the product.
export {
  admit,
  agentsOf,
  anotherRequest,
  lastPlace,
  optionsAfter,
  requestOf,
  turnsOf,
  type Admission,
} from './admission.ts';
export { decideApproval, GUARDIAN, requestApproval, resolveApproval, type Ask } from './approvals.ts';
export { lostResult } from './call-ends.ts';
export {
  enterCalls,
  parkingOf,
  readRow,
  rejected,
  waitOnCalls,
  type CallResult,
  type LedgerCall,
  type Parking,
} from './call-rows.ts';
export { closeTurn, reportSessions, stopTurn } from './closing.ts';
export {
  callsAfter,
  checkpointRevision,
  confirmDiff,
  holdCheckpointBack,
  readCheckpoint,
  saveCheckpoint,
  saveDiff,
  type Checkpoint,
} from './diffs.ts';
export { enterChecks, enterSetup } from './duties.ts';
export {
  absenceOf,
  announceHost,
  countOpenTurns,
  countSeated,
  forgetHost,
  liveHosts,
  quietTurns,
  runningTurnsOn,
} from './hosts.ts';
export { concludeTurn, deliverInbox, steerTurn } from './inbox.ts';
export { finishCall, rejectUnstarted, renewLease } from './ledger.ts';
export { isPostgres, pawlHome, storeLocation, xdgFolder } from './location.ts';
export { startTurn, takeThread } from './opening.ts';
export { readPatch } from './patches.ts';
export { pruneThreads } from './prune.ts';
export { lastEvent, readEnvelope, readEvents, readItems, readLastingEvents } from './rollout.ts';
export { Store } from './store.ts';
export { listTurns, turnSummaryOf } from './summaries.ts';
export { TurnTransaction } from './transaction.ts';
export { activeMsOf, isLive, settingsOf, type Place, type Turn } from './turn.ts';
export {
  abortWorkflow,
  admitPastAbandoned,
  closeAbandoned,
  closeIfAbandoned,
  workflowState,
  type WorkflowState,
} from './workflows.ts';
