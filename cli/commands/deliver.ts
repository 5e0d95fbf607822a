// The commands that take a finished turn further: deliver and watch.

import { awaitDelivery, pollUntil } from '../../client/deliveries.ts';
import { describeDelivery } from '../../client/report/words.ts';
import { watchIdOf, type DeliverOptions, type WatchOptions, type WatchSummary } from '../../protocol/delivery.ts';
import { exitCodeOf } from '../../protocol/errors.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { userName } from '../approval-prompt.ts';
import { queueOfDev, whileServing, withSession, type CommonFlags, type Session } from '../session.ts';
import { print, printJson, stopSignal } from '../terminal.ts';

const QUIET_MS = 15_000;

export function deliver(id: string, { json, config, ...options }: CommonFlags & DeliverOptions): Promise<number> {
  return withSession({ json, config }, async (session) => {
    const { gateway, view } = session;
    const first = await gateway.deliveries.request(id, options, { by: userName() });
    const { workflowId, taskQueue } = first;
    const slow = setTimeout(
      () => view.notice(`Still waiting for the forge, or for a worker on task queue "${taskQueue}".`),
      QUIET_MS,
    );
    const status = await untilDetached(session, pawlCommand('deliver', id), async () =>
      workflowId
        ? whileServing(session, { taskQueue, workflowId }, (signal) => awaitDelivery(gateway.deliveries, first, signal))
        : first,
    ).finally(() => clearTimeout(slow));
    if (!status) return 130;

    const { turnId, delivery, error } = status;
    if (json) printJson({ turnId, delivery, error });
    if (error) view.notice(`${error.code}: ${error.message}`);
    else view.notice(delivery ? `Delivered ${describeDelivery(delivery)}` : 'There is no change to deliver.');
    if (error) return exitCodeOf(error);
    if (delivery && !json) print(delivery.url ?? delivery.branch);
    return delivery && options.watch ? followWatch(session, await gateway.deliveries.watchOf(id), { json }) : 0;
  });
}

interface WatchFlags extends CommonFlags, WatchOptions {
  detach?: boolean;
  stop?: boolean;
}

export function watch(id: string, flags: WatchFlags): Promise<number> {
  return withSession(flags, async (session) => {
    const { gateway, view } = session;
    const taskQueue = flags.detach ? queueOfDev(session, '--detach') : undefined;
    const watched = await (flags.stop
      ? gateway.deliveries.unwatch(id)
      : gateway.deliveries.watch(id, { maxRounds: flags.maxRounds }, { taskQueue }));
    if (!flags.detach && !flags.stop) return followWatch(session, watched, flags);
    if (flags.json) printJson(watched);
    view.notice(
      flags.stop
        ? `${watched.url} is no longer watched.`
        : `Watching ${watched.url}. To follow that: ${pawlCommand('watch', id)}`,
    );
    return 0;
  });
}

const endings = {
  merged: [0, 'is merged.'],
  closed: [1, 'was closed.'],
  outOfRounds: [4, 'needs more work, and no round is left. To go on, watch it again with a higher --max-rounds.'],
  stopped: [1, 'is no longer watched.'],
} as const;

/** Tells of each round as it begins and ends. A signal only detaches. */
export async function followWatch(session: Session, first: WatchSummary, { json }: CommonFlags): Promise<number> {
  const { gateway, view } = session;
  const { threadId, taskQueue, url } = first;
  const told = new Set<string>();
  const tell = (text: string) => told.has(text) || (told.add(text), view.notice(text));
  tell(`Watching ${url}`);

  async function follow(signal: AbortSignal): Promise<WatchSummary> {
    let last = first;
    for await (last of pollUntil(
      () => gateway.deliveries.watchOf(threadId),
      ({ status }) => status !== 'watching',
      signal,
    )) {
      for (const [index, { turnId, causes, outcome }] of last.rounds.entries()) {
        tell(`Round ${index + 1}, for ${causes.join(', ')}: ${pawlCommand('attach', turnId)}`);
        if (outcome) tell(`Round ${index + 1} ${outcome}.`);
      }
      if (last.error) tell(`${last.error.code}: ${last.error.message}`);
    }
    return last;
  }

  const workflow = { taskQueue, workflowId: watchIdOf(threadId) };
  const end = await untilDetached(session, pawlCommand('watch', threadId), () =>
    whileServing(session, workflow, follow),
  );
  if (!end || end.status === 'watching') return 130;
  if (json) printJson({ type: 'WatchEnded', ...end });
  const [exitCode, words] = endings[end.status];
  tell(`${url} ${words}`);
  return end.error?.code === 'Fatal' ? exitCodeOf(end.error) : exitCode;
}

/** Undefined after a signal. */
export function untilDetached<Result>({ view, local }: Session, command: string, follow: () => Promise<Result>) {
  return follow().catch((error: unknown) => {
    if (!stopSignal().aborted) throw error;
    view.notice(`Detached. To ${local ? 'go on' : 'follow it again'}: ${command}`);
    return undefined;
  });
}
