import { getTurn } from '../../client/gateway.ts';
import { formatDuration } from '../../protocol/duration.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { withSession, type CommonFlags } from '../session.ts';
import { print, printJson } from '../terminal.ts';

export function status(id: string, flags: CommonFlags): Promise<number> {
  return withSession(flags, async ({ gateway }) => {
    const turn = await getTurn(gateway, id);
    if (flags.json) printJson(turn);
    else print(describe(turn));
    return 0;
  });
}

function describe({
  turnId,
  status: state,
  waitingOn,
  since,
  step,
  host,
  error,
  retryAt,
  approvals,
}: TurnSummary): string {
  const age = formatDuration(Math.max(0, Date.now() - Date.parse(since)));
  return [
    waitingOn
      ? `Turn ${turnId} is running, and has waited ${age} on: ${waitingOn}`
      : `Turn ${turnId} ${state} ${age} ago`,
    `Step ${step}${host ? `, on host ${host}` : ''}`,
    ...(retryAt ? [`It will try the provider again at ${retryAt}`] : []),
    ...approvals.flatMap(({ approvalId, tool, summary, reason, expiresAt }) => [
      `Approval ${approvalId}, until ${expiresAt}: ${tool}: ${summary}`,
      `  ${reason}`,
      `  ${pawlCommand('approve', turnId, approvalId)}`,
    ]),
    ...(error ? [`${error.code}: ${error.message}`] : []),
  ].join('\n');
}
