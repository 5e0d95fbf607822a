/** The right to keep a side effect going. It lapses unless the worker keeps renewing it. */
export interface Lease {
  /** On the clock of `monotonicMs`. */
  readonly expiresAt: number;
  /** Returns a function that ends the subscription. */
  onRenew(listener: () => void): () => void;
}

/** A clock that never jumps and that all processes of a machine share. */
export const monotonicMs = (): number => Number(process.hrtime.bigint() / 1_000_000n);

/** An outage may begin just before a renewal is due, so a claim must last longer than the outage it is to survive. */
export const claimLength = (leaseMs: number) => Math.round(leaseMs * 1.3);
