// Each activity joins the ledger and an engine: it claims the right to act, acts, and records what came of it.
import { activityInfo } from '@temporalio/activity';
import { closeApproval, concludeTurn, failDelivery, pauseTurn, steerTurn, stopTurn } from '../ledger/index.ts';
import { decisionSchema, type Decision } from '../protocol/approvals.ts';
import type { WatchInput } from '../protocol/delivery.ts';
import type { TurnError } from '../protocol/errors.ts';
import type { AbortReason } from '../protocol/events.ts';
import type { TurnRequest } from '../protocol/request.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { CallEnded, CallKey } from '../protocol/workflow.ts';
import { createAcquireWorkspace, type AcquiringParts } from './acquire-workspace.ts';
import { createAwaitAgent } from './agents.ts';
import { createBatchActivities, type BatchParts } from './batches.ts';
import { createCloseTurn, type ClosingParts } from './close-turn.ts';
import { createDeliverTurn } from './delivery/deliver.ts';
import type { DeliveryParts } from './delivery/destination.ts';
import { createWatchActivities } from './delivery/watch.ts';
import { toActivityFailure } from './failures.ts';
import { createFindHost } from './find-host.ts';
import { createOpeningActivities, type OpeningParts } from './open-turn.ts';
import { createReviewCall } from './review-call.ts';
import { createRunTool, createSettleCall, type ToolParts } from './run-tool.ts';
import { createSampleModel, type SamplingParts } from './sample-model.ts';

/** What each activity, or close group of them, works with. */
interface PartsByActivity {
  opening: OpeningParts;
  acquiring: AcquiringParts;
  sampling: SamplingParts;
  tools: ToolParts;
  closing: ClosingParts;
  delivery: DeliveryParts;
  batching: BatchParts;
}

export type Activities = ReturnType<typeof createActivities>;

/** The names and payloads are released: running workflows ask for them. */
export function createActivities({
  opening,
  acquiring,
  sampling,
  tools,
  closing,
  delivery,
  batching,
}: PartsByActivity) {
  const { ledger, reconciler, monitor, router } = opening;

  /** An activity acts on the turn whose workflow scheduled it, and fails only with an error of the taxonomy. */
  function activity<Args extends unknown[], Result>(run: (turnId: string, ...args: Args) => Promise<Result>) {
    return async (...args: Args): Promise<Result> => {
      try {
        return await run(activityInfo().workflowExecution?.workflowId ?? '', ...args);
      } catch (error) {
        throw toActivityFailure(error, ledger.secrets);
      }
    };
  }

  const deliverTurn = createDeliverTurn(delivery);
  const watches = createWatchActivities(delivery);
  const batches = createBatchActivities(batching);
  const { openTurn, awaitThread } = createOpeningActivities(opening);
  return {
    openTurn: activity(openTurn),
    awaitThread: activity(awaitThread),
    findHost: activity(createFindHost({ ledger, monitor, router })),
    acquireWorkspace: activity(createAcquireWorkspace(acquiring)),
    sampleModel: activity(createSampleModel(sampling)),
    runTool: activity(createRunTool(tools)),
    settleCall: activity(createSettleCall({ ledger, monitor })),
    reviewCall: activity(createReviewCall(sampling)),
    awaitAgent: activity(createAwaitAgent({ ledger, reconciler, monitor })),
    closeTurn: activity(createCloseTurn(closing)),

    // These also run in other workflows than a turn's, so they are told what to act on.
    deliverTurn: activity((_, turnId: string) => deliverTurn(turnId)),
    failDelivery: activity((_, turnId: string, error: TurnError) => failDelivery(ledger, turnId, error)),
    beginWatch: activity((_, input: WatchInput) => watches.beginWatch(input)),
    pollWatch: activity((_, threadId: string) => watches.pollWatch(threadId)),
    stopWatch: activity((_, threadId: string) => watches.stopWatch(threadId)),
    openBatch: activity(batches.openBatch),
    runBatch: activity(batches.runBatch),
    refreshPulls: activity((_, batchId: string) => batches.refreshPulls(batchId)),
    checkRequests: activity((_, requests: TurnRequest[]) => batches.checkRequests(requests)),

    // These are one transition of the ledger each.
    decideApproval: activity((turnId, decision: Decision) =>
      reconciler.decide(turnId, parseOrRefuse(decisionSchema, decision, 'decision')),
    ),
    closeApproval: activity(async (turnId, key: CallKey, approvalId: string): Promise<CallEnded | null> => {
      const status = await closeApproval(ledger, turnId, key, approvalId);
      return status.type === 'ended' ? { outcome: status.outcome, fatal: status.fatal } : null;
    }),
    pauseTurn: activity((turnId, wait: { cause: string; delayMs: number }) => pauseTurn(ledger, turnId, wait)),
    steerTurn: activity((turnId, message: { id: string; text: string }) => steerTurn(ledger, turnId, message)),
    concludeTurn: activity((turnId, step: number) => concludeTurn(ledger, turnId, step)),
    stopTurn: activity((turnId, reason: AbortReason) => stopTurn(ledger, turnId, reason)),
  };
}
