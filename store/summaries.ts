import type { TurnSummary } from '../protocol/status.ts';
import type { Turn } from './turn.ts';

export function summaryOf(turn: Turn): TurnSummary {
  const { id, threadId, status, error, host, waitingOn, usage, workspace, taskQueue } = turn;
  return {
    turnId: id,
    threadId,
    status,
    error,
    host,
    waitingOn,
    since: new Date(turn.since).toISOString(),
    createdAt: new Date(turn.createdAt).toISOString(),
    step: turn.step.number,
    usage,
    workspace,
    taskQueue,
    options: turn.settings ?? turn.options,
  };
}
