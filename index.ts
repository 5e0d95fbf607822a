import type { Envelope } from './protocol/events.ts';
import type { TurnRequest } from './protocol/request.ts';
import type { PawlWorker, WorkerOptions } from './workers/options.ts';

export { connect } from './client/client.ts';
export type { BatchHandle } from './client/batches.ts';
export type { BatchOptions, ClientOptions, PawlClient, ResumeOptions, StartOptions } from './client/client.ts';
export type { FollowOptions } from './client/gateway.ts';
export type { TurnHandle, TurnResult } from './client/handle.ts';
export type { BatchEvent, BatchReport } from './protocol/batch.ts';
export type { ConfigInput } from './protocol/config.ts';
export { defineTool, RespondToModel } from './protocol/custom-tools.ts';
export type { CustomTool, CustomToolContext } from './protocol/custom-tools.ts';
export { UsageError } from './protocol/errors.ts';
export type { ErrorCode, TurnError } from './protocol/errors.ts';
export type { EventOf, TurnEvent, Usage, Workspace } from './protocol/events.ts';
export type { HookAnswer, HookFunctions, HookInputs } from './protocol/hooks.ts';
export type { Log, Patch, TurnFilter, TurnRecord, TurnStatus, TurnSummary } from './protocol/operations.ts';
export type { Envelope, PawlWorker, TurnRequest, WorkerOptions };

/** The type of the workflow `turn`, for `executeChild<TurnWorkflow>('turn', ...)` and for schedules. */
export type TurnWorkflow = (request: TurnRequest) => Promise<Envelope>;

/** Starts a worker in this process. Its code loads only now, so a program that only starts turns never pays for it. */
export async function createWorker(options?: WorkerOptions): Promise<PawlWorker> {
  return (await import('./workers/create-worker.ts')).createWorker(options);
}
