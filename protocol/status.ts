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
  status: TurnStatus;
  error: TurnError | null;
  host: string | null;
  waitingOn: WaitingOn | null;
  /** When it began to wait for that, or ended. ISO 8601. */
  since: string;
  createdAt: string;
  step: number;
  usage: Usage;
  workspace: Workspace;
  taskQueue: string;
  options: TurnOptions;
}
