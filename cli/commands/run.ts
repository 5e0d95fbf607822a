import { isDeepStrictEqual } from 'node:util';
import { getTurn, newTurnId } from '../../client/gateway.ts';
import { exitCodeOf, UsageError } from '../../protocol/errors.ts';
import { describeWorkspace, exitCodeOfEnvelope, type TurnEvent, type Workspace } from '../../protocol/events.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { inheritOptions, optionsOf, type Start } from '../../protocol/request.ts';
import { pawlCommand } from '../../protocol/text.ts';
import type { LocalMode } from '../../workers/local/mode.ts';
import { abortOnSignal } from '../abort-on-signal.ts';
import { ApprovalPrompt } from '../approval-prompt.ts';
import { handOverToDev } from '../hand-over.ts';
import { checkFolder, readPrompt, startFrom, workspaceFrom, type TurnFlags } from '../request.ts';
import {
  abortTurn,
  followTurn,
  localModeOf,
  queueOfDev,
  reportIfDevIsStopped,
  withSession,
  type Session,
} from '../session.ts';
import { print, printJson, setUpUnlessStopped, stopSignal } from '../terminal.ts';
import type { View } from '../view/view.ts';
import { followWatch } from './deliver.ts';

export async function run(prompt: string | undefined, flags: TurnFlags, env = process.env): Promise<number> {
  const workspace = workspaceFrom(flags) ?? defaultWorkspace(env);
  const start = await startFrom(flags, { prompt: await readPrompt(prompt), workspace });
  const handedOver = await handOverToDev(flags, start, env, (session, named) => startAndFollow(session, flags, named));
  return handedOver ?? withSession(flags, (session) => startAndFollow(session, flags, start), env);
}

function defaultWorkspace(env: NodeJS.ProcessEnv): Workspace {
  if (!env.PAWL_URL) return { path: process.cwd() };
  throw new UsageError("With PAWL_URL the workspace has no default. Give --repo URL, or --cd with a worker's folder.");
}

export async function resume(earlierId: string, prompt: string | undefined, flags: TurnFlags): Promise<number> {
  const start = await startFrom(flags, {
    resume: earlierId,
    prompt: prompt === undefined ? prompt : await readPrompt(prompt),
  });
  const named = workspaceFrom(flags);
  return withSession(flags, async (session) => {
    const { workspace } = await getTurn(session.gateway, earlierId);
    if (named && !isDeepStrictEqual(named, workspace)) {
      throw new UsageError(
        `This thread works in ${describeWorkspace(workspace)}. For another workspace, start a new one with pawl run.`,
      );
    }
    return startAndFollow(session, flags, start);
  });
}

export async function startAndFollow(
  session: Session,
  flags: TurnFlags,
  start: Start,
  { followsWatch = true } = {},
): Promise<number> {
  const { gateway, view, local } = session;
  const { id = newTurnId(), request, scheduling } = start;
  if (flags.detach || scheduling.taskQueue) {
    const ofDev = queueOfDev(session, flags.detach ? '--detach' : '--task-queue');
    scheduling.taskQueue ??= ofDev;
  }
  const isReady = await setUpUnlessStopped(async () => {
    if (local && !scheduling.taskQueue) await prepareLocally(session, local, { ...start, id });
  });
  if (!isReady) return 130;

  const turn = await gateway.start(id, request, scheduling);
  void abortOnSignal(() => gateway.abort(id), view, pawlCommand('abort', id));
  if (flags.detach && !stopSignal().aborted) {
    if (flags.json) printJson(turn);
    else print(id);
    return reportDetached(view, turn);
  }
  const prompt = process.stdin.isTTY && process.stderr.isTTY ? new ApprovalPrompt(session) : undefined;
  const onEvent = (event: TurnEvent) => (view.event(event), prompt?.event(event));
  const envelope = await followTurn(session, turn, { serve: true, onEvent });
  const isWatched =
    followsWatch && request.watch && envelope.type === 'TurnComplete' && !envelope.error && envelope.delivery;
  return isWatched ? followWatch(session, await gateway.deliveries.watchOf(id), flags) : exitCodeOfEnvelope(envelope);
}

/** An id may name a turn that has ended already. Then nothing was started, and the exit code is that turn's. */
function reportDetached(view: View, { turnId, status, error }: TurnSummary): number {
  if (status === 'running') view.notice(`To follow the turn: ${pawlCommand('attach', turnId)}`);
  else {
    const end = error ? `failed with ${error.code}` : status === 'aborted' ? 'been aborted' : 'completed';
    view.notice(
      `Turn ${turnId} has already ${end}, and nothing was started. To go on: ${pawlCommand('resume', turnId)}`,
    );
  }
  return error ? exitCodeOf(error) : status === 'aborted' ? 130 : 0;
}

/** Checks what the turn will need before anything starts, and ends an earlier turn whose command was killed. */
async function prepareLocally(
  session: Session,
  local: LocalMode,
  { id, request }: Start & { id: string },
): Promise<void> {
  const { gateway, view } = session;
  const known = await gateway.find(id);
  if (known && (known.status !== 'running' || !localModeOf(session, known))) return;
  const earlier = request.resume && (await getTurn(gateway, request.resume));
  const thread = earlier ? (await gateway.list({ threadId: earlier.threadId, limit: 1000 })).reverse() : [];
  checkFolder(earlier ? earlier.workspace : request.workspace);
  await local.prepareFor(
    known?.options ?? [...thread.map((turn) => turn.options), optionsOf(request)].reduce(inheritOptions, {}),
  );

  for (const turn of thread) {
    reportIfDevIsStopped(session, turn);
    if (
      turn.status !== 'running' ||
      turn.turnId === id ||
      localModeOf(session, turn)?.isServed(turn.taskQueue) !== false
    )
      continue;
    view.notice(`Turn ${turn.turnId} was left open by a command that was killed. Ending it first.`);
    await abortTurn(session, turn.turnId);
  }
}
