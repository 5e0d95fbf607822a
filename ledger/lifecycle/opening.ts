import type { Workspace } from '../../protocol/events.ts';
import { isAwaitingSetup, type Placement } from '../../protocol/hosts.ts';
import { runtimeNote, type Item, type Prefix, type UserMessage } from '../../protocol/items.ts';
import { inheritOptions, type TurnOptions, type TurnSettings } from '../../protocol/request.ts';
import { inheritThreadAnswers } from '../approvals.ts';
import { rejectUnstarted, skipEnvironmentSetup } from '../calls/claims.ts';
import { enterEnvironmentSetup, enterSetup } from '../calls/internal.ts';
import { waitOnCalls } from '../calls/rows.ts';
import { markMerged } from '../delivery/claims.ts';
import { callsAfter, isThreadDiffStale, replaceCheckpoint } from '../diffs.ts';
import { queueMessage } from '../inbox.ts';
import type { Ledger, TurnTransaction } from '../ledger.ts';
import { assignHost, inheritRevision, markLostWork, touchFiles } from '../placement.ts';
import { requestOf, turnsBefore } from '../queries.ts';
import { commandsIn, refuseAltered } from '../redaction.ts';
import { countItems } from '../rollout.ts';
import { assertLive, isRunning, settingsOf, type Turn } from '../turn.ts';

const SCHEMA_NOTE =
  'For this task, your final message must be one JSON value and nothing else. It must fit this JSON Schema:';
const FRESH_BUDGET_NOTE = 'A new turn begins, with a fresh budget. Earlier budget warnings no longer apply.';
const RESUME_PROMPT = 'Check where things stand in the workspace, then continue the task until it is done.';
const CALLS_NAMED = 20;

/** Fixes the turn's settings, once it is its thread's current turn. `withDefaults` fills in what a worker has to choose. */
export function fixSettings(
  ledger: Ledger,
  turnId: string,
  withDefaults: (options: TurnOptions, workspace: Workspace, isFirst: boolean) => TurnSettings,
): Promise<Turn> {
  return ledger.update(turnId, async (tx) => {
    const { turn } = tx;
    const lifecycle = tx.edit('lifecycle');
    lifecycle.pendingStart = null;
    const earlier = await takeThread(tx);
    const isFirst = !earlier.some((other) => other.lifecycle.settings);
    if (turn.timeline.nextItem !== null)
      lifecycle.settings ??= withDefaults(optionsFor(tx, earlier), turn.workspace, isFirst);
    return turn;
  });
}

/** The options that a turn would get if the earlier turns of its thread ended now. */
export function previewOptions(ledger: Ledger, turnId: string): Promise<TurnOptions> {
  return ledger.update(turnId, async (tx) => optionsFor(tx, await turnsBefore(tx, tx.turn)));
}

function optionsFor(tx: TurnTransaction, earlier: Turn[]): TurnOptions {
  const { turn } = tx;
  const inherited = optionsAfter(earlier);
  // With no prompt of its own, a turn owes the answer that the one before it did.
  const outputSchema = turn.hasPrompt ? undefined : inherited.outputSchema;
  const options = { outputSchema, ...inheritOptions(inherited, turn.options) };
  const verbatim = [...earlier, turn].flatMap(({ lifecycle }) => lifecycle.verbatimCommands);
  tx.edit('lifecycle').verbatimCommands = commandsIn(options).filter((command) => verbatim.includes(command));
  refuseAltered(tx, options);
  return options;
}

/** The options in force after these turns of a thread. Those of a resume that was refused are not passed on. */
function optionsAfter(turns: Turn[]): TurnOptions {
  return turns
    .filter(({ ordinal, lifecycle }) => ordinal === 1 || lifecycle.settings || !lifecycle.error)
    .reduce((earlier: TurnOptions, { lifecycle, options, delivery: { delivered } }) => {
      const after = lifecycle.settings ?? inheritOptions(earlier, options);
      // `deliver --branch` moves the thread off a branch that was refused.
      return after.branch && delivered ? { ...after, branch: delivered.branch } : after;
    }, {});
}

/** Makes the turn its thread's only writer, unless an earlier one is still open. Returns the earlier turns. */
async function takeThread(tx: TurnTransaction): Promise<Turn[]> {
  const earlier = await turnsBefore(tx, tx.turn);
  if (tx.turn.timeline.nextItem === null && !earlier.some(isRunning)) {
    tx.takeRollout(await countItems(tx, tx.turn.threadId));
    inheritThreadAnswers(tx, earlier);
    inheritRevision(tx, earlier);
  }
  return earlier;
}

/** A host has a turn's files ready. */
export interface PreparedTurn {
  placement: Placement;
  /** Set when the files had to be rebuilt: the revision that they were brought to, or 0 for a bare clone. */
  restored?: number;
  /** What the files lack, such as what the checkpoint could not bring back, in sentences. */
  losses?: string[];
  /** What the model must be told first. A thread hears each thing once, so that its prefix stays the same. */
  prefix: Prefix[];
  environment: UserMessage[];
  warnings: string[];
  /** Set if commits were merged into the files. A clone was then made anew, from `checkpoint`. */
  merged?: { head?: string; checkpoint?: Buffer };
}

/** Gives a turn, last seen as `seen`, to a host, and starts it if this is its first. Returns the setup that is due. */
export function placeTurn(
  ledger: Ledger,
  seen: Turn,
  { placement, restored, losses = [], prefix, environment, warnings, merged }: PreparedTurn,
) {
  return ledger.update(seen.id, async (tx) => {
    const { turn } = tx;
    assertLive(turn);
    const before = seen.placement.current;
    if (turn.placement.current?.copy !== before?.copy)
      throw new Error('another host has taken the workspace meanwhile');
    assignHost(tx, placement);
    if (merged?.head) markMerged(tx, merged.head);
    if (merged?.checkpoint) await replaceCheckpoint(tx, merged.checkpoint);

    const { hasStarted } = turn.lifecycle;
    const { setup } = settingsOf(turn);
    // An inherited setup is not repeated on files that already have it.
    const isAskedFor = !hasStarted && (turn.options.setup !== undefined || placement.setUpWith !== setup);
    const isReady = !isAwaitingSetup(placement);
    const wasSetUp = isReady && isAwaitingSetup(before);
    if (isReady) await skipEnvironmentSetup(tx);
    if (placement.environmentSetup?.type === 'due') await enterEnvironmentSetup(tx, placement.environmentSetup.cmd);
    if (setup && isReady && (isAskedFor || wasSetUp || restored !== undefined)) await enterSetup(tx, setup);

    if (!hasStarted) {
      await startTurn(tx, [...prefix, ...environment]);
      for (const message of warnings) tx.emit({ type: 'Warning', message });
    } else if (wasSetUp || (isReady && placement.path !== before?.path)) {
      queueMessage(tx, ...environment);
      if (placement.copy !== before?.copy) for (const message of warnings) tx.warnOnce(message);
    }
    if (restored !== undefined && (!merged || losses.length)) await noteRestore(tx, placement, restored, losses);
    else for (const message of losses) tx.warnOnce(message);
    if (merged && isReady) await touchFiles(tx);
    // This turn then takes the diff that an earlier one could not, even if it changes nothing itself.
    if (!hasStarted && !turn.parent && turn.ordinal > 1 && (await isThreadDiffStale(tx, turn))) await touchFiles(tx);
    await waitOnCalls(tx);
    tx.wakeWatchers();
    const { dueEnvironmentSetup, dueSetup } = turn.calls;
    return dueEnvironmentSetup ? { ...dueEnvironmentSetup, isOfEnvironment: true } : dueSetup;
  });
}

/** Emits the first event and records the prompt, after the context that the model should read before it. */
export async function startTurn(tx: TurnTransaction, context: Item[] = []): Promise<void> {
  const { turn } = tx;
  if (turn.lifecycle.hasStarted) return;
  tx.edit('lifecycle').hasStarted = true;
  const { model = '', provider = '', sandbox = '' } = turn.lifecycle.settings ?? turn.options;
  tx.emit({ type: 'TurnStarted', model, provider, sandbox, workspace: turn.workspace, by: turn.by });
  const earlier = await takeThread(tx);
  if (turn.timeline.nextItem === null) return;
  const { prompt, images } = await requestOf(tx, turn.id);
  // Otherwise the last word on the budget would be that the model must wrap up.
  if (earlier.findLast(({ timeline }) => timeline.nextItem !== null)?.sampling.budgetNote)
    tx.append(runtimeNote(FRESH_BUDGET_NOTE));
  tx.append(...context, prompt ? { type: 'user', text: prompt, images } : { ...runtimeNote(RESUME_PROMPT), images });
  const schema = turn.lifecycle.settings?.outputSchema;
  if (schema) tx.append({ type: 'user', note: 'task', text: `${SCHEMA_NOTE}\n${JSON.stringify(schema)}` });
}

/** Tells the model and the followers that the files were rebuilt up to `revision`, and what that left out. */
async function noteRestore(
  tx: TurnTransaction,
  placement: Placement,
  revision: number,
  losses: string[],
): Promise<void> {
  const missing = await callsAfter(tx, tx.turn.threadId, revision);
  const source = revision ? 'from a checkpoint' : 'as a fresh clone, with no checkpoint';
  const lines = [
    '<workspace_restored>',
    `The earlier copy of the workspace is gone. It was restored ${source}, at ${placement.path}.`,
    'Not restored: ignored files (such as dependencies and build output), running processes, commits, /tmp and $HOME.',
    ...(placement.environmentSetup ? ["What the environment's setup installs is there again."] : []),
    ...losses,
  ];
  if (missing.length || losses.length) markLostWork(tx);
  if (missing.length) {
    lines.push(
      `The restored files are behind. Changes made by the last ${missing.length} call(s) may be lost, whatever their outputs said:`,
      ...missing.slice(-CALLS_NAMED).map((call) => `- ${call}`),
      'Check the files, and redo what is missing.',
    );
    await rejectUnstarted(tx, 'the restored workspace is behind, so it may not be as you expect.');
  }
  queueMessage(tx, runtimeNote([...lines, '</workspace_restored>'].join('\n')));
  const behind = missing.length ? ` It is behind: changes of the last ${missing.length} call(s) may be lost.` : '';
  tx.emit({
    type: 'Warning',
    message: [`The workspace was restored ${source} on host ${placement.hostName}.${behind}`, ...losses].join(' '),
  });
  await touchFiles(tx);
}
