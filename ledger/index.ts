// What has happened to each turn. Every change is a named function here, and nothing else writes to the store.
export { admitAgent, readAgentResult } from './agents.ts';
export { batchSummaryOf, listBatches, readBatch, readBatchEvents, type Batch } from './batches/batch.ts';
export { abortBatch, admitBatch, deliverBatch, retryBatch } from './batches/passes.ts';
export { takeBatch } from './batches/progress.ts';
export { batchReportOf, readBatchItems } from './batches/report.ts';
export { BatchRunner } from './batches/runner.ts';
export { readReview, recordReview } from './approvals.ts';
export {
  claimCall,
  closeApproval,
  endSuspendedCall,
  recordCall,
  renewClaim,
  settleCall,
  type CallClaim,
  type ClaimedCall,
} from './calls/claims.ts';
export { branchOf, changeUpTo, NO_ORIGIN, withPullRequest } from './delivery/branches.ts';
export {
  claimDelivery,
  completeDelivery,
  deliveryStatusOf,
  failDelivery,
  recordDelivery,
  recordPullState,
  recordPushPlan,
  releaseDelivery,
  renewDelivery,
  requestDelivery,
  startDelivery,
  type DeliveryClaim,
} from './delivery/claims.ts';
export { pauseForgeWrites, reserveForgeWrite } from './delivery/forge-writes.ts';
export { confirmDiff, readCheckpoint, readPatch, recordChanges } from './diffs.ts';
export { readFleet } from './fleet.ts';
export {
  absenceOf,
  announceHost,
  countTakenSlots,
  forgetHost,
  liveHosts,
  newlyLostHosts,
  newSamplerToken,
  turnsWorkedOnBy,
} from './hosts.ts';
export { steerTurn } from './inbox.ts';
export { Ledger, notInStore } from './ledger.ts';
export { admit, anotherRequest, type Admission } from './lifecycle/admission.ts';
export { closeTurn, concludeTurn, recordHostCleanup, settleFiles, stopTurn } from './lifecycle/closing.ts';
export { interruptTurn } from './lifecycle/interrupt.ts';
export { fixSettings, placeTurn, previewOptions, type PreparedTurn } from './lifecycle/opening.ts';
export {
  claimMessages,
  countMessages,
  giveUpUnclaimed,
  listGivenUp,
  recordSendFailure,
  recordSent,
  releaseMessage,
  type Message,
} from './outbox/messages.ts';
export { audienceOf, type Subscription, type TraceRequest } from './outbox/subscriptions.ts';
export {
  beginStartingServers,
  beginWaitForHost,
  lastPlacement,
  turnsStartingOn,
  turnsWithoutSlot,
} from './placement.ts';
export { pruneThreads } from './prune.ts';
export {
  countOpenTurns,
  countRunning,
  findLastTurn,
  hasLostWork,
  lastTurnOf,
  listTurns,
  mayHavePushed,
  requestOf,
  runningTurnsOn,
  turnsBefore,
  turnsByThreadUid,
  turnsOf,
  turnStatusOf,
} from './queries.ts';
export { Reconciler, type WorkflowState } from './reconciler.ts';
export { redactRequest, refuseKeysIn } from './redaction.ts';
export { lastAnswerOf, readEvents, readItems, readLastingEvents, startOfContext } from './rollout.ts';
export { recordStep } from './sampling/outcomes.ts';
export { claimStep, ownsStep, pauseTurn, recordTextDelta } from './sampling/steps.ts';
export { createToken, findToken, listTokens, revokeToken, teamOf } from './tokens.ts';
export { assertLive, filesOf, isLive, isRunning, rootIdOf, settingsOf, type Turn } from './turn.ts';
export {
  beginRound,
  endRound,
  endWatch,
  keepWatching,
  openWatch,
  readWatch,
  recordPoll,
  recordPollFailure,
  startWatch,
  watchSummaryOf,
  type Watch,
} from './watches.ts';
