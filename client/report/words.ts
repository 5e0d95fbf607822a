import type { Grant, Resolution } from '../../protocol/approvals.ts';
import { formatDuration } from '../../protocol/duration.ts';
import type { EventOf, Usage } from '../../protocol/events.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { countRetries, isOverflow, type Timeline } from './timeline.ts';

const numbers = new Intl.NumberFormat('en-US');

export const counted = (count: number, noun: string) => `${numbers.format(count)} ${noun}${count === 1 ? '' : 's'}`;

export function describeUsage({ inputTokens, cachedInputTokens, outputTokens, costUsd }: Usage): string {
  const cached = cachedInputTokens > 0 ? ` (${numbers.format(cachedInputTokens)} cached)` : '';
  const cost = costUsd === undefined ? '' : `, $${costUsd.toFixed(costUsd < 1 ? 4 : 2)}`;
  return `${counted(inputTokens, 'token')} in${cached}, ${numbers.format(outputTokens)} out${cost}`;
}

export const describeResponse = (event: EventOf<'TokenCount'>) =>
  isOverflow(event) ? 'the request was over the context window' : describeUsage(event.last);

export const describeRetry = ({ attempt, maxRetries, delayMs, transport }: EventOf<'StreamError'>) =>
  `${attempt}/${maxRetries} over ${transport === 'websocket' ? 'WebSocket' : 'HTTP'}, after ${formatDuration(delayMs)}`;

export function describeRetries(timeline: Timeline): string[] {
  const { transport, escalation, corrective } = countRetries(timeline);
  return [
    `${transport} transport ${transport === 1 ? 'retry' : 'retries'}`,
    counted(escalation, 'escalation attempt'),
    counted(corrective, 'corrective call'),
  ];
}

export function describeGrant(grant: Grant): string {
  if (grant.type === 'network') return `with access to ${grant.hosts.join(', ')}`;
  return grant.type === 'unsandboxed' ? 'outside the sandbox' : 'with its usual rights';
}

export const describeDecision = ({ decision, by }: Resolution) =>
  decision === 'approved' || decision === 'denied' ? `${decision} by ${by}` : decision;

export const describeWait = ({ waitingOn, since }: TurnSummary, { to }: Timeline) =>
  `Has waited ${formatDuration(Math.max(0, to - Date.parse(since)))} on: ${waitingOn ?? 'worker'}`;

/** A sub-agent's turn goes on only through its parent. */
export const resumeCommand = ({ turnId, parentTurnId }: TurnSummary) =>
  parentTurnId ? pawlCommand('show', parentTurnId) : pawlCommand('resume', turnId);

export const resumeAdvice = ({ parentTurnId, error }: TurnSummary) => {
  if (parentTurnId) return 'This is a sub-agent. To go on, start from its parent:';
  return error?.code === 'Fatal'
    ? 'Look at the workspace first: work may be half done. Then continue with:'
    : 'To continue:';
};
