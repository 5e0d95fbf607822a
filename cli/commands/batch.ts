// The commands under `pawl batch`.

import { stringify } from 'csv-stringify/sync';
import { BatchHandle } from '../../client/batches.ts';
import { newTurnId } from '../../client/gateway.ts';
import { failureOf } from '../../client/report/batch-groups.ts';
import { counted } from '../../client/report/words.ts';
import {
  itemsOf,
  parseBatch,
  type BatchDeliverOptions,
  type BatchReport,
  type BatchRequest,
  type BatchSummary,
  type Guards,
} from '../../protocol/batch.ts';
import { UsageError } from '../../protocol/errors.ts';
import { optionsOf, splitStart } from '../../protocol/request.ts';
import { oneLine, pawlCommand } from '../../protocol/text.ts';
import { localQueueOf } from '../../workers/local/mode.ts';
import { abortOnSignal } from '../abort-on-signal.ts';
import { userName } from '../approval-prompt.ts';
import { readList } from '../batch-list.ts';
import { fieldsFrom, readPrompt, workspaceFrom, type TurnFlags } from '../request.ts';
import { queueOfDev, whileServing, withSession, type CommonFlags, type Session } from '../session.ts';
import { print, printJson, setUpUnlessStopped, warn } from '../terminal.ts';
import { BatchProgress, listLines, reportLines } from '../view/batch.ts';
import { printLines } from '../view/screen.ts';
import { untilDetached } from './deliver.ts';

type FollowFlags = CommonFlags & { detach?: boolean };

interface RunFlags extends TurnFlags, Guards {
  repos?: string;
  tasks?: string;
  dryRun?: boolean;
}

const exitCodes = { completed: 0, failed: 1, aborted: 130 };

export async function run(argument: string | undefined, { repos, tasks, dryRun, ...flags }: RunFlags): Promise<number> {
  const [kind, file] = repos === undefined ? (['tasks', tasks] as const) : (['repos', repos] as const);
  if (file === undefined) throw new UsageError('Give the items with --repos FILE or --tasks FILE.');
  if (file === '-' && (argument === '-' || (kind === 'repos' && argument === undefined)))
    throw new UsageError('The list is on stdin, so give the prompt as an argument.');
  const { items, placeOf } = await readList(kind, file);
  const prompt = kind === 'tasks' && argument === undefined ? undefined : await readPrompt(argument);
  const {
    id = newTurnId(),
    scheduling,
    rest,
  } = splitStart({ ...(await fieldsFrom(flags)), workspace: workspaceFrom(flags), prompt, [kind]: items });
  const request = parseBatch(rest);
  const [first] = itemsOf(request, placeOf);

  return withSession(flags, async (session) => {
    const { gateway, local } = session;
    if (dryRun) return reportDryRun(session, request, flags, items.length);
    if (flags.detach || scheduling.taskQueue) {
      const ofDev = queueOfDev(session, flags.detach ? '--detach' : '--task-queue');
      scheduling.taskQueue ??= ofDev;
    }
    const options = { maxCost: request.totalCost, ...optionsOf({ ...request, ...first?.input }) };
    if (!(await setUpUnlessStopped(async () => (scheduling.taskQueue ? undefined : local?.prepareFor(options)))))
      return 130;
    return follow(session, await gateway.batches.start(id, request, scheduling, { by: userName() }), flags, 'abort');
  });
}

/** In local mode, has this command do what a client asks of a worker. */
function withWorker<Result>(
  session: Session,
  ask: (taskQueue: string | undefined) => Promise<Result>,
): Promise<Result> {
  if (!session.local) return ask(undefined);
  const workflowId = newTurnId();
  const taskQueue = localQueueOf(workflowId);
  return whileServing(session, { taskQueue, workflowId }, (signal) =>
    Promise.race([
      ask(taskQueue),
      new Promise<never>((_, reject) => signal.addEventListener('abort', () => reject(signal.reason))),
    ]),
  );
}

async function reportDryRun(
  session: Session,
  request: BatchRequest,
  { json, taskQueue: named }: TurnFlags,
  count: number,
): Promise<number> {
  const problems = await withWorker(session, (taskQueue = named) =>
    session.gateway.batches.dryRun(request, { taskQueue }),
  );
  if (json) printJson({ items: count, problems });
  else
    for (const { name, problem } of problems)
      warn(problem.startsWith(`${name} `) ? problem : `${oneLine(name, 200)}: ${problem}`);
  warn(
    `${problems.length ? `${problems.length} of ${counted(count, 'item')} could not run` : `${counted(count, 'item')} can run`}. Nothing was started.`,
  );
  return problems.length ? 2 : 0;
}

async function follow(
  session: Session,
  batch: BatchSummary,
  { json, detach }: FollowFlags,
  onSignal: 'abort' | 'detach',
): Promise<number> {
  const { batches } = session.gateway;
  const { batchId: id, taskQueue, status } = batch;
  if (detach) {
    if (json) printJson(batch);
    else print(id);
    warn(`To follow the batch: ${pawlCommand('batch', 'attach', id)}`);
    return status === 'running' ? 0 : exitCodes[status];
  }
  const progress = new BatchProgress();
  if (onSignal === 'abort')
    void abortOnSignal(() => batches.abort(id, { by: userName() }), progress, pawlCommand('batch', 'abort', id));

  async function untilComplete(signal?: AbortSignal): Promise<number> {
    for await (const event of batches.events(id, {
      after: batch.firstSeq - 1,
      signal,
      onStalled: (text) => progress.notice(text),
    })) {
      if (json) printJson(event);
      else progress.event(event);
      if (event.type === 'BatchComplete') return exitCodes[event.status];
    }
    return 1;
  }

  const following = () =>
    status === 'running'
      ? whileServing(session, { taskQueue, workflowId: id, outlastsSignal: onSignal === 'abort' }, untilComplete)
      : untilComplete();
  return (
    (await untilDetached(session, pawlCommand('batch', 'attach', id), () =>
      following().finally(() => progress.close()),
    )) ?? 130
  );
}

export const attach = (id: string, flags: CommonFlags) =>
  withSession(flags, async (session) => follow(session, await session.gateway.batches.summary(id), flags, 'detach'));

export const abort = (id: string, flags: CommonFlags) =>
  withSession(flags, async (session) => {
    const { batches } = session.gateway;
    const { status, taskQueue } = await batches.summary(id);
    if (status === 'running') {
      await batches.abort(id, { by: userName() });
      await whileServing(session, { taskQueue, workflowId: id }, (signal) =>
        new BatchHandle(batches, id).result({ signal, onStalled: warn }),
      );
    }
    warn(status === 'running' ? `Batch ${id} is aborted.` : `Batch ${id} had already ended.`);
    return 0;
  });

const askerOf = (session: Session, { detach }: FollowFlags) => ({
  by: userName(),
  taskQueue: detach ? queueOfDev(session, '--detach') : undefined,
});

export async function retry(id: string, flags: TurnFlags & Guards & { fatal?: boolean }): Promise<number> {
  const { labels, images, ...options } = await fieldsFrom(flags);
  return withSession(flags, async (session) =>
    follow(session, await session.gateway.batches.retry(id, options, askerOf(session, flags)), flags, 'abort'),
  );
}

export function deliver(id: string, names: string[], flags: FollowFlags & BatchDeliverOptions): Promise<number> {
  const { json, config, detach, ...options } = flags;
  const items = names.length ? names : undefined;
  return withSession(flags, async (session) =>
    follow(
      session,
      await session.gateway.batches.deliver(id, { ...options, items }, askerOf(session, flags)),
      flags,
      'abort',
    ),
  );
}

export const ls = ({ json, limit }: CommonFlags & { limit: number }) =>
  withSession({ json }, async ({ gateway }) => {
    const batches = await gateway.batches.list(limit);
    if (json) printJson(batches);
    else if (batches.length) printLines(listLines(batches));
    else warn('No batches.');
    return 0;
  });

export const show = (id: string, flags: CommonFlags & { csv?: boolean; refresh?: boolean }) =>
  withSession(flags, async (session) => {
    const { batches } = session.gateway;
    if (flags.refresh) {
      await batches.summary(id);
      for (const problem of await withWorker(session, (taskQueue) => batches.refresh(id, { taskQueue }))) warn(problem);
    }
    const report = await batches.report(id);
    if (flags.json) printJson(report);
    else if (flags.csv) print(csvOf(report).trimEnd());
    else printLines(reportLines(report));
    return 0;
  });

function csvOf({ items }: BatchReport): string {
  // One line a cell, with nothing before its first sign, so that a formula cannot hide from the escaping.
  const cell = (text: string | null | undefined) => text?.replace(/[\s\p{Cc}\p{Cf}]+/gu, ' ').trim();
  const rows = items.map((item) => ({
    name: cell(item.name),
    turnId: cell(item.turnId),
    status: item.status,
    errorCode: failureOf(item)?.code,
    errorMessage: cell(failureOf(item)?.message),
    changedFiles: cell(item.changedFiles.join(' ')),
    diffId: item.diffId,
    costUsd: item.costUsd,
    branch: cell(item.delivery?.branch),
    url: cell(item.delivery?.url),
    pullRequest: item.pullRequest,
  }));
  // Some spreadsheets also split at a semicolon.
  return stringify(rows, { header: true, escape_formulas: true, quoted_match: /;/ });
}
