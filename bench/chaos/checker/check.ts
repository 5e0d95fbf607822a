// The checker judges from the evidence alone. Nothing in this folder imports pawl, or anything else outside it but Node.
import { wrongItems } from './batches.ts';
import { repeatedEffects, untrueReports } from './effects.ts';
import { stillRunning, unexplainedFatals, unpairedEnds } from './ends.ts';
import type { Evidence } from './evidence.ts';
import { lateWrites, leftovers } from './leftovers.ts';
import { badRequests } from './requests.ts';
import { wrongWebhooks } from './webhooks.ts';
import { lostWork, wrongDeliveries } from './work.ts';

/** For each property, a sentence about each violation. */
export function check(evidence: Evidence): Record<string, string[]> {
  return {
    '1. No effect happened twice': [...repeatedEffects(evidence)],
    '2. Every report of a call is true': [...untrueReports(evidence)],
    '3. One envelope a turn, one output a call': [...unpairedEnds(evidence)],
    '4. No request over budget, malformed or after an abort': [...badRequests(evidence)],
    '5. No process left, and every thread resumes': [...leftovers(evidence)],
    '6. Nothing writes after an envelope': [...lateWrites(evidence)],
    '7. No finished work is lost without a warning': [...lostWork(evidence)],
    '8. No turn stays running, and every watch ends': [...stillRunning(evidence)],
    '9. One commit a turn, one pull request a thread': [...wrongDeliveries(evidence)],
    '10. A fault explains every Fatal': [...unexplainedFatals(evidence)],
    '11. Each item of a batch ran once': [...wrongItems(evidence)],
    '12. Every envelope reached the webhook, under one id': [...wrongWebhooks(evidence)],
  };
}
