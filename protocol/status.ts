import type { ApprovalRequest } from './approvals.ts';
import type { TurnError } from './errors.ts';
import type { Usage, Workspace } from './events.ts';
import type { TurnOptions } from './request.ts';
import type { WaitingOn } from './workflow.ts';

export const turnStatuses = ['running', 'completed', 'failed', 'aborted'] as const;

export type TurnStatus = (typeof turnStatuses)[number];

/** Where a turn stands. */
export interface TurnSummary {
  turnId: string;
  threadId: string;
  /** The prompt, in one line. */
  title: string;
  status: TurnStatus;
  error: TurnError | null;
  host: string | null;
  waitingOn: WaitingOn | null;
  /** When it began to wait for that, or ended. ISO 8601. */
  since: string;
  /** When a wait for the provider ends. */
  retryAt: string | null;
  /** The requests that wait for an answer, a sub-agent's included. */
  approvals: Omit<ApprovalRequest, 'input'>[];
  /** Set for a sub-agent's turn. */
  parentTurnId: string | null;
  createdAt: string;
  step: number;
  usage: Usage;
  workspace: Workspace;
  taskQueue: string;
  options: TurnOptions;
  labels: Record<string, string>;
  /** Of its latest event. */
  lastSeq: number;
}

export interface TurnFilter {
  status?: TurnStatus;
  threadId?: string;
  /** All of these must match. */
  labels?: Record<string, string>;
  /** The `turnId` of the last turn of the page before. */
  before?: string;
  /** At most 1,000. Default 100. */
  limit?: number;
}
