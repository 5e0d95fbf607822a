import { setTimeout as sleep } from 'node:timers/promises';
import type { AbortReason, Envelope } from '../protocol/events.ts';
import { runtimeNote } from '../protocol/items.ts';
import { readAnswer } from '../protocol/output-schema.ts';
import { headOf } from '../protocol/text.ts';
import type { Ending } from '../protocol/workflow.ts';
import { agentsOf } from './admission.ts';
import { cancelApprovals } from './approvals.ts';
import { readDiff } from './diffs.ts';
import { absenceOf } from './hosts.ts';
import { reportUnread } from './inbox.ts';
import { fenceCalls } from './ledger.ts';
import { startTurn } from './opening.ts';
import { DELTAS, lastEvent, readEnvelope } from './rollout.ts';
import type { Store } from './store.ts';
import type { TurnTransaction } from './transaction.ts';
import { isLive, type Turn } from './turn.ts';

const TURN_DIFF_BYTES = 1024 * 1024;
const HOST_PATIENCE_MS = 60_000;

const ABORT_MARKER = `<turn_aborted>
The previous turn was cut short before it finished. Its commands were stopped, and tools may have partly run.
Check the state of the workspace before you rely on their effects or repeat them.
</turn_aborted>`;

/** Signals the running work of the turn and its sub-agents, wherever it is, and lets nothing new start. */
export async function stopTurn(store: Store, turnId: string, reason: AbortReason): Promise<void> {
  const agents = await store.update(turnId, (tx) => {
    if (isLive(tx.turn)) {
      tx.turn.stop = reason;
      tx.alert();
    }
    return runningAgents(tx);
  });
  // Each in a transaction of its own, since a sub-agent's lock is only ever taken before its root's.
  await Promise.all(agents.map((agent) => stopTurn(store, agent, reason)));
}

async function runningAgents({ db, turn }: TurnTransaction): Promise<string[]> {
  const family = await agentsOf(db, turn.parent?.rootId ?? turn.id);
  return family.filter(({ parent, status }) => parent?.turnId === turn.id && status === 'running').map(({ id }) => id);
}

/**
 * Ends a turn, from any process. Only the first call decides how, and a stop before it overrules it. It waits until every
 * call has its output, which on a silent host takes one lease, and for the host's part if the host is there to do it.
 */
export async function closeTurn(store: Store, turnId: string, ending: Ending): Promise<Envelope> {
  async function advance(tx: TurnTransaction): Promise<{ isClosed?: true; agents?: string[] }> {
    const { turn } = tx;
    if (turn.status !== 'running') return { isClosed: true };
    if (!turn.closing) tx.alert();
    const closing = (turn.closing ??= {
      ending: turn.stop ? { type: 'aborted', reason: turn.stop } : ending,
      at: tx.now,
    });
    const agents = await runningAgents(tx);
    if (agents.length) return { agents };
    await cancelApprovals(tx);
    if (!(await fenceCalls(tx)) || (await awaitsHost(tx, closing))) return {};
    await writeEnd(tx, closing.ending);
    return { isClosed: true };
  }
  const forAgents: Ending = ending.type === 'aborted' ? ending : { type: 'aborted', reason: 'interrupted' };
  for (let wait = 10; ; wait = Math.min(wait * 1.2, 250)) {
    const { isClosed, agents = [] } = await store.update(turnId, advance);
    if (isClosed) break;
    await Promise.all([sleep(wait), ...agents.map((agent) => closeTurn(store, agent, forAgents))]);
  }
  return readEnvelope(store.db, turnId);
}

async function awaitsHost(tx: TurnTransaction, closing: NonNullable<Turn['closing']>): Promise<boolean> {
  const { place, revision, startRevision } = tx.turn;
  if (!place || (revision === startRevision && !place.hasMcpServers) || closing.host === 'done') return false;
  if (!closing.host) tx.alert();
  closing.host = 'asked';
  return tx.now - closing.at < HOST_PATIENCE_MS && (await absenceOf(tx.db, place.hostQueue, tx.now)) === 0;
}

async function writeEnd(tx: TurnTransaction, ending: Ending): Promise<void> {
  const { db, turn } = tx;
  await startTurn(tx);
  reportSessions(tx, turn.sessions, 'was lost with its worker');
  reportUnread(tx);
  const changedFiles = await emitDiff(tx);
  const { usage } = turn;
  const forNextTurn = [...turn.inbox.splice(0), ...(ending.type === 'aborted' ? [runtimeNote(ABORT_MARKER)] : [])];
  if (turn.nextItem !== null) tx.append(...forNextTurn);
  if (ending.type === 'aborted') {
    turn.status = 'aborted';
    tx.emit({ type: 'TurnAborted', reason: turn.stop ?? ending.reason, usage, changedFiles });
  } else {
    const error = (turn.error = ending.type === 'failed' ? ending.error : null);
    turn.status = error ? 'failed' : 'completed';
    if (error) tx.emit({ type: 'Error', error });
    const lastAgentMessage = (await lastEvent(db, turn.id, 'AgentMessage'))?.text ?? null;
    const baseCommit = turn.place?.baseCommit ?? null;
    const output = turn.settings?.outputSchema && !error ? readAnswer(lastAgentMessage ?? '')?.value : undefined;
    tx.emit({ type: 'TurnComplete', lastAgentMessage, output, usage, baseCommit, changedFiles, error });
  }
  turn.isSeated = false;
  turn.closing = turn.retryAt = null;
  tx.waitOn(null);
  tx.alert();
  await db.deleteFrom('events').where('turn_id', '=', turn.id).where('type', 'in', DELTAS).execute();
}

/** Tells followers, and the thread's next turn, what became of sessions that the model left open. */
export function reportSessions(tx: TurnTransaction, ids: number[], fate: string): void {
  const { turn } = tx;
  for (const id of ids) {
    tx.emit({ type: 'Warning', message: `Session ${id} ${fate}.` });
    turn.inbox.push(runtimeNote(`Session ${id} ${fate}.`));
  }
  turn.sessions = turn.sessions.filter((id) => !ids.includes(id));
}

async function emitDiff(tx: TurnTransaction): Promise<string[]> {
  const { id, revision, startRevision } = tx.turn;
  const saved = await readDiff(tx.db, id);
  const whole = saved?.patch.toString('utf8', 0, TURN_DIFF_BYTES + 4) ?? '';
  const diff = headOf(whole, TURN_DIFF_BYTES);
  const truncated = diff.length < whole.length || (saved?.truncated ?? false);
  tx.emit({ type: 'TurnDiff', diff, truncated, stale: (saved?.revision ?? startRevision) < revision });
  return saved?.changedFiles ?? [];
}
