import { statSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { getTurn, newTurnId } from '../../client/gateway.ts';
import { describeError, exitCodeOf, UsageError } from '../../protocol/errors.ts';
import {
  describeWorkspace,
  exitCodeOfEnvelope,
  isClone,
  type TurnEvent,
  type Workspace,
} from '../../protocol/events.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { inheritOptions, optionsOf, type Start } from '../../protocol/request.ts';
import { pawlCommand } from '../../protocol/text.ts';
import type { LocalMode } from '../../workers/local/mode.ts';
import { ApprovalPrompt } from '../approval-prompt.ts';
import { readPrompt, startFrom, workspaceFrom, type TurnFlags } from '../request.ts';
import {
  abortTurn,
  followTurn,
  localModeOf,
  queueOfDev,
  reportIfDevIsStopped,
  sessionWithDev,
  using,
  withSession,
  type Session,
} from '../session.ts';
import { print, printJson, secrets, setUpUnlessStopped, stopSignal } from '../terminal.ts';
import type { View } from '../view/view.ts';
import { followWatch } from './deliver.ts';

export async function run(prompt: string | undefined, flags: TurnFlags, env = process.env): Promise<number> {
  const workspace = workspaceFrom(flags) ?? defaultWorkspace(env);
  const start = await startFrom(flags, { prompt: await readPrompt(prompt), workspace });
  const follow = (session: Session) => startAndFollow(session, flags, start);
  // An id may be that of a turn which an earlier command left open, and which only a command can go on with.
  // Images may be more than the API takes.
  const isPlain = !flags.id && !flags.detach && !flags.taskQueue && !start.request.images?.length;
  const withDev = isPlain && (await sessionWithDev(flags, env));
  if (!withDev) return withSession(flags, follow, env);
  return using(withDev, async (session) => (await checkForDev(flags, start, env), follow(session)));
}

/** Refuses what local mode would. `pawl dev` has already checked its default model and its sandbox. */
async function checkForDev(
  { config, provider, model, maxCost }: TurnFlags,
  { request }: Start,
  env: NodeJS.ProcessEnv,
) {
  checkFolder(request.workspace);
  if ((provider ?? model ?? maxCost) === undefined) return;
  const { checkSetup, loadSetup } = await import('../../workers/config.ts');
  await checkSetup(await loadSetup({ env, secrets, config }), optionsOf(request));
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

  const starting = gateway.start(id, request, scheduling);
  const devGone = new AbortController();
  const abort = () =>
    starting
      .then(() => gateway.abort(id))
      .catch((error: unknown) => (session.isWithDev ? devGone.abort() : view.notice(describeError(error))));
  stopSignal().addEventListener('abort', () => void abort());
  const turn = await starting;
  if (flags.detach && !stopSignal().aborted) {
    if (flags.json) printJson(turn);
    else print(id);
    return reportDetached(view, turn);
  }
  const prompt = process.stdin.isTTY && process.stderr.isTTY ? new ApprovalPrompt(session) : undefined;
  const onEvent = (event: TurnEvent) => (view.event(event), prompt?.event(event));
  const envelope = await followTurn(session, turn, { serve: true, onEvent, signal: devGone.signal }).catch(
    (error: unknown) => {
      if (!devGone.signal.aborted) throw error;
    },
  );
  if (!envelope) return abortWithoutDev(view, flags, id);
  const isWatched =
    followsWatch && request.watch && envelope.type === 'TurnComplete' && !envelope.error && envelope.delivery;
  return isWatched ? followWatch(session, await gateway.deliveries.watchOf(id), flags) : exitCodeOfEnvelope(envelope);
}

/** Otherwise the turn would go on when `pawl dev` is next started. */
async function abortWithoutDev(view: View, flags: TurnFlags, id: string): Promise<number> {
  await withSession(flags, ({ gateway }) => gateway.abort(id));
  view.notice(`Turn ${id} will not go on. It ends as aborted when pawl dev runs again.`);
  return 130;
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

function checkFolder(workspace: Workspace | undefined): void {
  if (!workspace || isClone(workspace)) return;
  const refuse = (cause: string) => new UsageError(`Cannot work in ${workspace.path}: ${cause}.`);
  let isFolder: boolean | undefined;
  try {
    isFolder = statSync(workspace.path, { throwIfNoEntry: false })?.isDirectory();
  } catch (error) {
    throw refuse(describeError(error));
  }
  if (!isFolder) throw refuse(isFolder === false ? 'it is not a folder' : 'there is no such folder');
}
