import { setTimeout as sleep } from 'node:timers/promises';
import { UsageError } from 'pawl';
import { until, withTimeout } from '../shared/async.ts';

/** The only time limit. It tells a hang from slowness, and lies far beyond any wait that a fault causes. */
export const PATIENCE_MS = Number(process.env.CHAOS_PATIENCE_MS ?? 300_000);

/** Milliseconds since the epoch, on a clock that never steps back. */
export const now = () => performance.timeOrigin + performance.now();

export const waitFor: typeof until = (what, look) => until(what, look, { everyMs: 50, limitMs: PATIENCE_MS });

export const unlessHung = <Result>(what: string, work: Promise<Result>) => withTimeout(what, PATIENCE_MS, work);

/** Repeats an idempotent operation while a server is away. */
export async function retry<Result>(operation: () => Promise<Result>): Promise<Result> {
  for (const giveUpAt = now() + PATIENCE_MS; ; await sleep(250)) {
    try {
      return await operation();
    } catch (error) {
      const isFinal = error instanceof UsageError && (error.reason === 'conflict' || error.reason === 'notFound');
      if (isFinal || now() > giveUpAt) throw error;
    }
  }
}
