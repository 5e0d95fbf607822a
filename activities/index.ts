import { activityInfo } from '@temporalio/activity';
import {
  beginWaitForProvider,
  concludeTurn,
  decideApproval,
  expireApproval,
  steerTurn,
  stopTurn,
} from '../ledger/index.ts';
import { decisionSchema, type Decision } from '../protocol/approvals.ts';
import type { AbortReason } from '../protocol/events.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { CallEnded, CallKey } from '../protocol/workflow.ts';
import { acquireWorkspace, type AcquiringParts } from './acquire-workspace.ts';
import { awaitAgent } from './agents.ts';
import { endTurn, type ClosingParts } from './close-turn.ts';
import { toActivityFailure } from './failures.ts';
import { findHost } from './find-host.ts';
// Each activity joins the ledger and an engine: it claims the right to act, acts, and records what came of it.
import { openingActivities, type OpeningParts } from './open-turn.ts';
import { awaitSettledCall, runTool, type ToolParts } from './run-tool.ts';
import { reviewCall, sampleModel, type SamplingParts } from './sample-model.ts';

/** Each activity takes only the parts that its own file names. */
type Parts = OpeningParts & AcquiringParts & SamplingParts & ToolParts & ClosingParts;

export type Activities = ReturnType<typeof createActivities>;

/** The names and payloads are released: running workflows ask for them. */
export function createActivities(parts: Parts) {
  const { ledger, temporal } = parts;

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

  const { openTurn, awaitThread } = openingActivities(parts);
  return {
    openTurn: activity(openTurn),
    awaitThread: activity(awaitThread),
    findHost: activity(findHost(parts)),
    acquireWorkspace: activity(acquireWorkspace(parts)),
    sampleModel: activity(sampleModel(parts)),
    runTool: activity(runTool(parts)),
    settleCall: activity(awaitSettledCall(parts)),
    reviewCall: activity(reviewCall(parts)),
    awaitAgent: activity(awaitAgent(parts)),
    closeTurn: activity(endTurn(parts)),

    // These are one transition of the ledger each.
    decideApproval: activity((turnId, decision: Decision) =>
      decideApproval(ledger, async () => temporal, turnId, parseOrRefuse(decisionSchema, decision, 'decision')),
    ),
    closeApproval: activity(async (turnId, key: CallKey, approvalId: string): Promise<CallEnded | null> => {
      const status = await expireApproval(ledger, turnId, key, approvalId);
      return status.type === 'ended' ? { outcome: status.outcome, fatal: status.fatal } : null;
    }),
    pauseTurn: activity((turnId, wait: { cause: string; delayMs: number }) =>
      beginWaitForProvider(ledger, turnId, wait),
    ),
    steerTurn: activity((turnId, message: { id: string; text: string }) => steerTurn(ledger, turnId, message)),
    concludeTurn: activity((turnId, step: number) => concludeTurn(ledger, turnId, step)),
    stopTurn: activity((turnId, reason: AbortReason) => stopTurn(ledger, turnId, reason)),
  };
}
