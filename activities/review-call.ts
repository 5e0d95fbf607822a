import { activityInfo } from '@temporalio/activity';
import { readReview, recordReview, settingsOf } from '../ledger/index.ts';
import { askGuardian } from '../model/index.ts';
import { activityFailure } from './failures.ts';
import { withDeadline } from './monitor.ts';
import type { SamplingParts } from './sample-model.ts';

/** One attempt at the guardian's verdict on an approval request. It is retried as a step is. */
export function createReviewCall({ ledger, monitor, models, conversations }: SamplingParts) {
  return (turnId: string, { approvalId, maxRetries }: { approvalId: string; maxRetries: number }): Promise<void> => {
    async function reviewAndRecord(signal: AbortSignal): Promise<void> {
      const pending = await readReview(ledger, turnId, approvalId);
      if (!pending) return;

      const { turn, root, request, leftMs } = pending;
      const question = {
        turnId,
        request,
        settings: settingsOf(turn),
        workspace: turn.placement.current?.path,
        // A sub-agent's task was written by a model, so the user's is that of the root turn.
        ofUser: await conversations.of(root),
        ofTurn: await conversations.of(turn),
        attempt: { number: activityInfo().attempt, maxRetries },
      };
      const review = await withDeadline(leftMs, signal, (stop) => askGuardian(models, { ...question, signal: stop }));
      signal.throwIfAborted();

      await recordReview(ledger, turnId, approvalId, review);
      if (review.type === 'retry') throw activityFailure(review.error, { retry: true, delayMs: review.delayMs });
    }

    return monitor.run(turnId, reviewAndRecord, { isLeased: true });
  };
}
