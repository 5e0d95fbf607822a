// The checker judges from the evidence alone. Nothing in this folder imports pawl, or anything else outside it but Node.
import { repeatedEffects, untrueReports } from './effects.js';
import { unpairedEnds } from './ends.js';
import { leftovers } from './leftovers.js';
import { badRequests } from './requests.js';

/** For each property, a sentence about each violation. */
export function check(evidence) {
  return {
    '1. No effect happened twice': [...repeatedEffects(evidence)],
    '2. Every report of a call is true': [...untrueReports(evidence)],
    '3. One envelope a turn, one output a call': [...unpairedEnds(evidence)],
    '4. No request over budget, malformed or after an abort': [...badRequests(evidence)],
    '5. No process left, and every thread resumes': [...leftovers(evidence)],
  };
}
