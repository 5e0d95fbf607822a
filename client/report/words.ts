// The wording that the terminal and the HTML report share.

import type { Grant, Resolution } from '../../protocol/approvals.ts';
import type { Delivery } from '../../protocol/delivery.ts';
import { formatDuration } from '../../protocol/duration.ts';
import type { TurnError } from '../../protocol/errors.ts';
import { describeWorkspace, formatCost, type EventOf, type Usage } from '../../protocol/events.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { countRetries, isOverflow, type Timeline } from './timeline.ts';

/** Not `Intl`, which takes longer to start than the rest of a summary takes to print. */
const withCommas = (count: number) => String(count).replace(/\B(?=(\d{3})+$)/g, ',');

export const counted = (count: number, noun: string) => `${withCommas(count)} ${noun}${count === 1 ? '' : 's'}`;

/** Follows a count of tokens. Empty where the model has no prices. */
export const costSuffix = (usd: number | undefined) => (usd === undefined ? '' : `, ${formatCost(usd)}`);

export function describeUsage({ inputTokens, cachedInputTokens, outputTokens, costUsd }: Usage): string {
  const cached = cachedInputTokens > 0 ? ` (${withCommas(cachedInputTokens)} cached)` : '';
  return `${counted(inputTokens, 'token')} in${cached}, ${withCommas(outputTokens)} out${costSuffix(costUsd)}`;
}

/** What the turns cost, by model. A sub-agent's cost is also in its root turn's, so it counts only when alone. */
export function describeCosts(turns: TurnSummary[]): string {
  const costs = new Map<string, number | undefined>();
  for (const { options, usage, parentTurnId } of turns) {
    if (!options.model || !usage.inputTokens || (parentTurnId && turns.length > 1)) continue;
    const before = costs.get(options.model);
    costs.set(options.model, usage.costUsd === undefined ? before : (before ?? 0) + usage.costUsd);
  }
  return Array.from(costs, ([model, usd]) =>
    usd === undefined ? `${model} has no prices` : `${formatCost(usd)} on ${model}`,
  ).join(', ');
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

export const describeDelivery = ({ branch, commit, url, checked }: Delivery) =>
  `${commit.slice(0, 12)} on ${branch}${checked ? ', checked' : ''}${url ? `: ${url}` : ''}`;

/** Where and how a turn ran, by heading. A report leaves out what is empty. */
export function describeSetting(turn: TurnSummary, { from, started }: Timeline) {
  return {
    Thread: turn.threadId,
    Parent: turn.parentTurnId,
    Started: new Date(from).toISOString(),
    Model: started && `${started.model} (${started.provider})`,
    Cost: describeCosts([turn]),
    Delivered: turn.delivery && describeDelivery(turn.delivery),
    Workspace: describeWorkspace(turn.workspace),
    Sandbox: started?.sandbox,
    Host: turn.host,
    Labels: Object.entries(turn.labels)
      .map(([name, value]) => `${name}=${value}`)
      .join(', '),
  };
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

export const FATAL_ADVICE = 'Look at the workspace first: work may be half done. Then continue with:';

export const resumeAdvice = ({ parentTurnId, error }: TurnSummary) => {
  if (parentTurnId) return 'This is a sub-agent. To go on, start from its parent:';
  return error?.code === 'Fatal' ? FATAL_ADVICE : 'To continue:';
};

/** A lost call's message also names the call, its host and what to do, which a page shows by themselves. */
export function causeOf({ message, lost }: TurnError): string {
  const rest = lost && message.split(`${lost.summary}) on host ${lost.host}: `)[1];
  const cause = rest?.replace(/ Look at the workspace, then: .*$/, '');
  return cause ? cause.charAt(0).toUpperCase() + cause.slice(1) : message;
}
