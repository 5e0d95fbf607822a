import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `look` gives something truthy, and returns that. */
export async function until(what, look, { everyMs = 10, limitMs = 60_000 } = {}) {
  for (const giveUpAt = performance.now() + limitMs; performance.now() < giveUpAt; await sleep(everyMs)) {
    const found = await look();
    if (found) return found;
  }
  return assert.fail(`Gave up waiting for ${what}.`);
}
