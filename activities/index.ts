import { activityInfo, ApplicationFailure } from '@temporalio/activity';
import { decisionSchema, type Decision } from '../protocol/approvals.ts';
import type { AbortReason } from '../protocol/events.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import { concludeTurn, decideApproval, steerTurn, stopTurn } from '../store/index.ts';
import { awaitAgent } from './agents/agents.ts';
import { reviewCall } from './approvals/guardian.ts';
import { activityFailure, diagnose } from './failures.ts';
import type { Runtime } from './runtime.ts';
import { sampleModel } from './sampling/sample-model.ts';
import { closeApproval, runTool, settleCall } from './tools/run-tool.ts';
import { awaitThread, closeTurn, openTurn, pauseTurn } from './turns.ts';
import { acquireWorkspace } from './workspace/acquire.ts';
import { findHost } from './workspace/find-host.ts';

export type Activities = ReturnType<typeof createActivities>;

export function createActivities(runtime: Runtime) {
  /** An activity acts on the turn whose workflow scheduled it, and fails only with an error of the taxonomy. */
  function activity<Args extends unknown[], Result>(
    run: (runtime: Runtime, turnId: string, ...args: Args) => Promise<Result>,
  ) {
    return async (...args: Args): Promise<Result> => {
      try {
        return await run(runtime, activityInfo().workflowExecution?.workflowId ?? '', ...args);
      } catch (error) {
        throw error instanceof ApplicationFailure ? error : activityFailure(diagnose(error, runtime.store.secrets));
      }
    };
  }

  return {
    openTurn: activity(openTurn),
    awaitThread: activity(awaitThread),
    findHost: activity(findHost),
    acquireWorkspace: activity(acquireWorkspace),
    sampleModel: activity(sampleModel),
    runTool: activity(runTool),
    settleCall: activity(settleCall),
    reviewCall: activity(reviewCall),
    decideApproval: activity(({ store, temporal }, turnId, decision: Decision) =>
      decideApproval(store, async () => temporal, turnId, parseOrRefuse(decisionSchema, decision, 'decision')),
    ),
    closeApproval: activity(closeApproval),
    awaitAgent: activity(awaitAgent),
    pauseTurn: activity(pauseTurn),
    steerTurn: activity(({ store }, turnId, message: { id: string; text: string }) =>
      steerTurn(store, turnId, message),
    ),
    concludeTurn: activity(({ store }, turnId, step: number) => concludeTurn(store, turnId, step)),
    stopTurn: activity(({ store }, turnId, reason: AbortReason) => stopTurn(store, turnId, reason)),
    closeTurn: activity(closeTurn),
  };
}
