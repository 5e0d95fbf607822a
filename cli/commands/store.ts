// The short commands that read or prune the store: status, ls, diff and prune.

import { getTurn } from '../../client/gateway.ts';
import { describeCosts, describeDelivery } from '../../client/report/words.ts';
import { describeGaps } from '../../protocol/diffs.ts';
import { formatDuration } from '../../protocol/duration.ts';
import type { PruneOptions, TurnStatus, TurnSummary } from '../../protocol/operations.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { withSession, type CommonFlags } from '../session.ts';
import { print, printJson, warn } from '../terminal.ts';
import { printLines } from '../view/screen.ts';
import { tableLines } from '../view/table.ts';

export function status(id: string, flags: CommonFlags): Promise<number> {
  return withSession(flags, async ({ gateway }) => {
    const turn = await getTurn(gateway, id);
    if (flags.json) printJson(turn);
    else print(describeStatus(turn));
    return 0;
  });
}

function describeStatus(turn: TurnSummary): string {
  const { turnId, waitingOn, since, step, host, error, retryAt, approvals } = turn;
  const age = formatDuration(Math.max(0, Date.now() - Date.parse(since)));
  return [
    waitingOn
      ? `Turn ${turnId} is running, and has waited ${age} on: ${waitingOn}`
      : `Turn ${turnId} ${turn.status} ${age} ago`,
    `Step ${step}${host ? `, on host ${host}` : ''}`,
    ...(retryAt ? [`It will try the provider again at ${retryAt}`] : []),
    ...approvals.flatMap(({ approvalId, tool, summary, reason, expiresAt }) => [
      `Approval ${approvalId}, until ${expiresAt}: ${tool}: ${summary}`,
      `  ${reason}`,
      `  ${pawlCommand('approve', turnId, approvalId)}`,
    ]),
    ...(turn.changedFiles?.length
      ? [`Changed ${turn.changedFiles.length} file(s): ${pawlCommand('diff', turnId)}`]
      : []),
    ...(turn.delivery ? [`Delivered ${describeDelivery(turn.delivery)}`] : []),
    ...(error ? [`${error.code}: ${error.message}`] : []),
  ].join('\n');
}

interface ListFlags {
  status?: TurnStatus;
  thread?: string;
  label?: Record<string, string>;
  latest?: boolean;
  limit: number;
  before?: string;
  json?: boolean;
}

export function ls({ status, thread, label, latest, limit, before, json }: ListFlags): Promise<number> {
  return withSession({ json }, async ({ gateway }) => {
    const threadId = thread === undefined ? undefined : (await getTurn(gateway, thread)).threadId;
    const filter = { status, threadId, labels: label, latest };
    const turns = await gateway.list({ ...filter, before, limit });
    const last = turns.at(-1)?.turnId;

    if (json) printJson(turns);
    else if (last) printLines(tableLines(turns));
    else warn('No turns.');

    const costs = json ? '' : describeCosts(turns);
    if (costs) warn(`Cost: ${costs}`);
    if (turns.length === limit && (await gateway.list({ ...filter, before: last, limit: 1 })).length > 0)
      warn(`There are more. For the next page, use --before ${last}`);
    return 0;
  });
}

export function diff(id: string, flags: { turn?: boolean }): Promise<number> {
  return withSession({}, async ({ gateway }) => {
    const { bytes, truncated, stale, ...gaps } = await gateway.diff(id, { turnOnly: flags.turn });
    if (truncated) {
      // Part of a patch would apply cleanly, and pass for the whole.
      warn('pawl: the change is over 32 MiB, so the store has only part of it. Take it from the workspace.');
      return 1;
    }
    if (stale) warn('pawl: this is the last diff known. The files may have changed since it was taken.');
    for (const gap of describeGaps(gaps)) warn(`pawl: ${gap}`);
    if (process.stdout.isTTY) print(Buffer.from(bytes).toString().trimEnd());
    else process.stdout.write(bytes);
    return 0;
  });
}

export function prune({ json, ...options }: PruneOptions & { json?: boolean }): Promise<number> {
  return withSession({ json }, async ({ gateway, view }) => {
    const pruned = await gateway.prune(options);
    if (json) printJson(pruned);
    else for (const id of pruned.threadIds) print(id);
    if (pruned.threadIds.length < pruned.count) view.notice(`Only the first ${pruned.threadIds.length} are listed.`);
    view.notice(
      `${options.dryRun ? 'Would remove' : 'Removed'} ${pruned.count} thread(s) idle for over ${options.olderThan}.`,
    );
    return 0;
  });
}
