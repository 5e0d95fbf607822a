import { setTimeout as sleep } from 'node:timers/promises';

type Falsy = false | undefined;

/** Polls until `look` gives something truthy, and returns that. */
export async function until<Found>(
  what: string,
  look: () => Found | Falsy | Promise<Found | Falsy>,
  { everyMs = 10, limitMs = 60_000 } = {},
): Promise<Found> {
  for (const giveUpAt = performance.now() + limitMs; performance.now() < giveUpAt; await sleep(everyMs)) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`Gave up waiting for ${what}.`);
}

export function withTimeout<Result>(what: string, limitMs: number, work: Promise<Result>): Promise<Result> {
  const timeout = sleep(limitMs).then(() => Promise.reject(new Error(`Gave up waiting for ${what}.`)));
  return Promise.race([work, timeout]);
}

/** Calls `work` with each number below `count`, at most `width` at once. Gives the results in that order. */
export async function inPool<Result>(count: number, width: number, work: (index: number) => Promise<Result>) {
  const results: Result[] = [];
  let next = 0;
  async function lane() {
    for (let index = next++; index < count; index = next++) results[index] = await work(index);
  }
  await Promise.all(Array.from({ length: width }, lane));
  return results;
}

/** Holds everyone who calls `arrive` until `count` have. `opened` gives the time at which the last one came. */
export function barrier(count: number) {
  let open: (at: number) => void;
  let waiting = 0;
  const opened = new Promise<number>((resolve) => (open = resolve));
  function arrive() {
    if (++waiting === count) open(performance.now());
    return opened;
  }
  return { arrive, opened };
}
