import { setTimeout as sleep } from 'node:timers/promises';
import { getTurn, type Gateway } from '../client/gateway.ts';
import { clusterAccess, openGateway, openRemote } from '../client/open-gateway.ts';
import type { Config } from '../protocol/config.ts';
import { UsageError } from '../protocol/errors.ts';
import { isEnvelope, type Envelope, type TurnEvent } from '../protocol/events.ts';
import type { TurnSummary } from '../protocol/operations.ts';
import { pawlCommand } from '../protocol/text.ts';
import { DEFAULT_TASK_QUEUE, isLocalQueue } from '../protocol/workflow.ts';
import type { LocalMode } from '../workers/local/mode.ts';
import { secrets, stopSignal } from './terminal.ts';
import { createView } from './view/index.ts';
import type { View } from './view/view.ts';

export interface CommonFlags {
  json?: boolean;
  config?: string;
  /** In local mode, what the command line changes in the configuration. */
  amend?: (config: Config) => Config;
}

/** What one command works with. */
export interface Session {
  gateway: Gateway;
  view: View;
  /** Undefined where PAWL_URL or TEMPORAL_ADDRESS names a cluster. */
  local: LocalMode | undefined;
}

/** Local mode, if the turn is one that only a command can work on. */
export const localModeOf = ({ local }: Session, { taskQueue, parentTurnId }: TurnSummary) =>
  isLocalQueue(taskQueue) && !parentTurnId ? local : undefined;

export async function withSession<Result>(
  flags: CommonFlags,
  use: (session: Session) => Promise<Result>,
  env = process.env,
): Promise<Result> {
  const view = viewFor(flags, env);
  const isLocal = isLocalMode(env);
  if (!isLocal && flags.config)
    view.notice("--config has no effect on a cluster, where the workers' own configuration applies.");
  const remote = await openRemote(env, secrets);
  if (remote) return using({ gateway: remote, view, local: undefined }, use);
  if (!isLocal)
    return using({ gateway: await openGateway(env, clusterAccess(env), secrets), view, local: undefined }, use);

  const { LocalMode, localQueueOf } = await import('../workers/local/mode.ts');
  const { config, amend } = flags;
  const local = new LocalMode({ env, secrets, config, amend, progress: (text) => view.notice(text) });
  const access = { isShared: false, temporal: local.temporal, taskQueueFor: localQueueOf, close: () => local.close() };
  return using({ gateway: await openGateway(env, access, secrets), view, local }, use);
}

export const isLocalMode = (env: NodeJS.ProcessEnv) => !env.PAWL_URL && !env.TEMPORAL_ADDRESS;

export const viewFor = ({ json = false }: CommonFlags, env: NodeJS.ProcessEnv) =>
  createView({ json, stdout: process.stdout, stderr: process.stderr, env });

export async function using<Result>(session: Session, use: (session: Session) => Promise<Result>): Promise<Result> {
  try {
    return await use(session);
  } finally {
    session.view.close();
    await session.gateway.close();
  }
}

/** No command works on a turn of `pawl dev`, not even to close it. */
export function reportIfDevIsStopped({ local, view }: Session, { turnId, taskQueue, status }: TurnSummary): void {
  if (local && status === 'running' && !isLocalQueue(taskQueue) && !local.hasDevWorker())
    view.notice(`Turn ${turnId} is waiting for its worker. Start it again with: ${pawlCommand('dev')}`);
}

const TAKE_OVER_POLL_MS = 500;
const LEFT_OPEN_POLL_MS = 1000;

interface FollowTurnOptions {
  onEvent?: (event: TurnEvent) => void;
  /** In local mode, work on the turn whenever no other command does. */
  serve: boolean;
  signal?: AbortSignal;
}

/** Follows a turn to its envelope. */
export async function followTurn(
  session: Session,
  turn: TurnSummary,
  { onEvent, serve, signal }: FollowTurnOptions,
): Promise<Envelope> {
  const { gateway, view } = session;
  const id = turn.turnId;
  const over = new AbortController();

  async function takeOver(local: LocalMode): Promise<void> {
    while (
      !over.signal.aborted &&
      (await gateway.find(id))?.status === 'running' &&
      !(await local.serve(turn.taskQueue, id))
    ) {
      await sleep(TAKE_OVER_POLL_MS, undefined, { signal: over.signal }).catch(() => {});
    }
  }

  /** No event says that the command behind a turn was killed. */
  async function reportIfLeftOpen(local: LocalMode): Promise<void> {
    for (let wasServed = true; ;) {
      await sleep(LEFT_OPEN_POLL_MS, undefined, { signal: over.signal });
      const isServed = local.isServed(turn.taskQueue);
      if (!wasServed && !isServed) break;
      wasServed = isServed;
    }
    view.notice(`No command is working on turn ${id} any more. To continue it: ${pawlCommand('attach', id)}`);
  }

  reportIfDevIsStopped(session, turn);
  const local = localModeOf(session, turn);
  const serving =
    local && (serve ? takeOver(local) : reportIfLeftOpen(local)).catch((error: unknown) => over.abort(error));
  try {
    const stop = AbortSignal.any(signal ? [signal, over.signal] : [over.signal]);
    for await (const event of gateway.events(id, { signal: stop, onStalled: (message) => view.notice(message) })) {
      onEvent?.(event);
      if (isEnvelope(event)) return event;
    }
    throw new UsageError(`Turn ${id} was removed.`, 'notFound');
  } finally {
    over.abort();
    await serving;
  }
}

/** Runs `follow`. In local mode this command meanwhile serves the workflow's queue, whenever no other command does. */
export async function whileServing<Result>(
  { local }: Session,
  { taskQueue, workflowId, outlastsSignal }: { taskQueue: string; workflowId: string; outlastsSignal?: boolean },
  follow: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const over = new AbortController();
  const takeOver = async () => {
    if (!local || !isLocalQueue(taskQueue)) return;
    while (!(await local.serve(taskQueue, workflowId)))
      await sleep(TAKE_OVER_POLL_MS, undefined, { signal: over.signal });
  };
  const serving = takeOver().catch((error: unknown) => over.abort(error));
  try {
    return await follow(outlastsSignal ? over.signal : AbortSignal.any([over.signal, stopSignal()]));
  } catch (error) {
    throw over.signal.reason ?? error;
  } finally {
    over.abort();
    await serving;
  }
}

/** In local mode, work that no command follows needs `pawl dev`. Returns its queue. */
export function queueOfDev({ local }: Session, flag: string): string | undefined {
  if (!local) return undefined;
  if (!local.hasDevWorker()) throw new UsageError(`${flag} needs a worker: start pawl dev, or set TEMPORAL_ADDRESS.`);
  return process.env.PAWL_TASK_QUEUE || DEFAULT_TASK_QUEUE;
}

/** Nothing is sampled or run after the abort, so serving the turn only closes it. */
export async function abortTurn(session: Session, id: string): Promise<Envelope> {
  await session.gateway.abort(id);
  return followTurn(session, await getTurn(session.gateway, id), { serve: true });
}
