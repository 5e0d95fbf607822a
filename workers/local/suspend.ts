import { setTimeout as sleep } from 'node:timers/promises';
import { holdsWriteLock } from '../../store/index.ts';

const LONGEST_WAIT_MS = 5000;

/** Calls `suspend` between transactions. Stopped inside one, a process would lock SQLite for all the others. */
export async function betweenTransactions(suspend: () => void): Promise<void> {
  for (const until = performance.now() + LONGEST_WAIT_MS; holdsWriteLock() && performance.now() < until;)
    await sleep(1);
  suspend();
}
