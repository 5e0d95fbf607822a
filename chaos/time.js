import { setTimeout as sleep } from 'node:timers/promises';

/** The only time limit. It tells a hang from slowness, and lies far beyond any wait that a fault causes. */
export const PATIENCE_MS = Number(process.env.CHAOS_PATIENCE_MS ?? 300_000);

/** Milliseconds since the epoch, on a clock that never steps back. */
export const now = () => performance.timeOrigin + performance.now();

export async function until(what, look, intervalMs = 50) {
  for (const giveUpAt = now() + PATIENCE_MS; now() < giveUpAt; await sleep(intervalMs)) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`Gave up waiting for ${what}.`);
}

export function unlessHung(what, work) {
  const hung = sleep(PATIENCE_MS).then(() => Promise.reject(new Error(`Gave up waiting for ${what}.`)));
  return Promise.race([work, hung]);
}

/** Repeats an idempotent operation while a server is away. */
export async function persistently(operation) {
  for (const giveUpAt = now() + PATIENCE_MS; ; await sleep(250)) {
    try {
      return await operation();
    } catch (error) {
      if (error.reason === 'conflict' || error.reason === 'notFound' || now() > giveUpAt) throw error;
    }
  }
}
