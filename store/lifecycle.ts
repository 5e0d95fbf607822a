import { setTimeout as sleep } from 'node:timers/promises';
import type { AbortReason, Envelope } from '../protocol/events.ts';
import { runtimeNote, type Item } from '../protocol/items.ts';
import { headOf } from '../protocol/text.ts';
import type { Ending } from '../protocol/workflow.ts';
import { requestOf, turnsOf } from './admission.ts';
import { readDiff } from './diffs.ts';
import { fenceCalls } from './ledger.ts';
import { countItems, lastEvent, readEnvelope } from './rollout.ts';
import type { Store } from './store.ts';
import type { TurnTransaction } from './transaction.ts';
import type { Turn } from './turn.ts';

const TURN_DIFF_BYTES = 1024 * 1024;
const QUIET_POLL_MS = 25;

const RESUME_PROMPT = 'Check where things stand in the workspace, then continue the task until it is done.';

const ABORT_MARKER = `<turn_aborted>
The previous turn was cut short before it finished. Its commands were stopped, and tools may have partly run.
Check the state of the workspace before you rely on their effects or repeat them.
</turn_aborted>`;

/** Makes the turn its thread's only writer, unless an earlier one is still open. Returns the earlier turns. */
export async function takeThread(tx: TurnTransaction): Promise<Turn[]> {
  const { db, turn } = tx;
  const earlier = (await turnsOf(db, turn.threadId)).filter(({ ordinal }) => ordinal < turn.ordinal);
  if (earlier.every(({ status }) => status !== 'running')) turn.nextItem ??= await countItems(db, turn.threadId);
  return earlier;
}

/** Emits the first event and records the prompt, after the context that the model should read before it. */
export async function startTurn(tx: TurnTransaction, context: Item[] = []): Promise<void> {
  const { turn } = tx;
  if (turn.started) return;
  turn.started = true;
  const { model = '', provider = '', sandbox = '' } = turn.settings ?? turn.options;
  tx.emit({ type: 'TurnStarted', model, provider, sandbox, workspace: turn.workspace });
  await takeThread(tx);
  if (turn.nextItem === null) return;
  const { prompt } = await requestOf(tx.db, turn.id);
  tx.append(...context, prompt ? { type: 'user', text: prompt } : runtimeNote(RESUME_PROMPT));
}

/** Signals the turn's running work, wherever it is, and lets nothing new start. */
export function stopTurn(store: Store, turnId: string, reason: AbortReason): Promise<void> {
  return store.update(turnId, (tx) => {
    if (tx.turn.status !== 'running' || tx.turn.stop) return;
    tx.turn.stop = reason;
    tx.alert();
  });
}

/** Waits until every call has its output. On a silent host that takes one lease. */
export async function pairCalls(store: Store, turnId: string): Promise<void> {
  for (let wait = QUIET_POLL_MS; !(await store.update(turnId, fenceCalls)); wait = Math.min(wait * 1.5, 250)) {
    await sleep(wait);
  }
}

/** Ends a turn, from any process and without its host. Only the first call decides how. */
export async function closeTurn(store: Store, turnId: string, ending: Ending): Promise<Envelope> {
  if (ending.type === 'aborted') await stopTurn(store, turnId, ending.reason);
  const close = async (tx: TurnTransaction) => {
    if (tx.turn.status !== 'running') return true;
    return (await fenceCalls(tx)) && writeEnd(tx, ending).then(() => true);
  };
  while (!(await store.update(turnId, close))) await pairCalls(store, turnId);
  return readEnvelope(store.db, turnId);
}

async function writeEnd(tx: TurnTransaction, ending: Ending): Promise<void> {
  const { db, turn } = tx;
  await startTurn(tx);
  const changedFiles = await emitDiff(tx);
  const { usage } = turn;
  if (ending.type === 'aborted') {
    turn.status = 'aborted';
    if (turn.nextItem !== null) tx.append(runtimeNote(ABORT_MARKER));
    tx.emit({ type: 'TurnAborted', reason: turn.stop ?? ending.reason, usage, changedFiles });
  } else {
    const error = ending.type === 'failed' ? ending.error : null;
    turn.error = error;
    turn.status = error ? 'failed' : 'completed';
    if (error) tx.emit({ type: 'Error', error });
    const lastAgentMessage = (await lastEvent(db, turn.id, 'AgentMessage'))?.text ?? null;
    const baseCommit = turn.place?.baseCommit ?? null;
    tx.emit({ type: 'TurnComplete', lastAgentMessage, usage, baseCommit, changedFiles, error });
  }
  tx.waitOn(null);
  tx.alert();
  const deltas = ['AgentMessageDelta', 'ToolOutputDelta'];
  await db.deleteFrom('events').where('turn_id', '=', turn.id).where('type', 'in', deltas).execute();
}

async function emitDiff(tx: TurnTransaction): Promise<string[]> {
  const saved = await readDiff(tx.db, tx.turn.id);
  const whole = saved?.patch.toString('utf8', 0, TURN_DIFF_BYTES + 4) ?? '';
  const diff = headOf(whole, TURN_DIFF_BYTES);
  const truncated = diff.length < whole.length || (saved?.truncated ?? false);
  tx.emit({ type: 'TurnDiff', diff, truncated, stale: (saved?.revision ?? 0) < tx.turn.revision });
  return saved?.changedFiles ?? [];
}
