import { setTimeout as sleep } from 'node:timers/promises';

/** The right to keep a side effect going. It lapses unless the worker keeps renewing it. */
export interface Lease {
  /** On the clock of `monotonicMs`. */
  readonly expiresAt: number;
  /** Returns a function that ends the subscription. */
  onRenew(listener: () => void): () => void;
}

/** A clock that never jumps and that all processes of a machine share. */
export const monotonicMs = (): number => Number(process.hrtime.bigint() / 1_000_000n);

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** `setTimeout` for any length of time, Infinity included. */
export const after = (ms: number, action: () => void): NodeJS.Timeout =>
  setTimeout(action, Math.max(0, Math.min(ms, LONGEST_TIMER_MS)));

export const hasLapsed = (lease: Lease): boolean => monotonicMs() >= lease.expiresAt;

/** Waits for the renewal of a lease that has lapsed, or for `signal`. What started before it would be ended at once. */
export async function untilHeld(lease: Lease, signal: AbortSignal): Promise<void> {
  while (hasLapsed(lease) && !signal.aborted) await sleep(50);
}
