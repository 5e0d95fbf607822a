import type { CallKey } from '../../protocol/workflow.ts';
import { monotonicMs, type Lease } from '../../sandbox/index.ts';
import { renewLease, type Store } from '../../store/index.ts';

interface ClaimedCall {
  turnId: string;
  key: CallKey;
  callId: string;
  owner: string;
  leaseMs: number;
  /** When the claim was asked for, on the clock of `monotonicMs`. */
  askedAt: number;
}

/** The lease ends here a little before it does in the store, so a command is dead before its row can be fenced. */
const MARGIN = 0.05;
const RENEWALS_A_LEASE = 7;

/** Keeps a claim alive, and the output so far in the store with it. */
export class HeldLease implements Lease {
  expiresAt = 0;
  outputSoFar = '';
  readonly #store: Store;
  readonly #claim: ClaimedCall;
  readonly #listeners = new Set<() => void>();
  readonly #lapsed = new AbortController();
  #isReleased = false;
  #lapseTimer: NodeJS.Timeout | undefined;
  #delta = '';
  #isUnsaved = false;
  #wake = () => {};

  constructor(store: Store, claim: ClaimedCall) {
    this.#store = store;
    this.#claim = claim;
    this.#extendFrom(claim.askedAt);
    void this.#keepRenewing();
  }

  /** Fires when the lease ran out or the row was fenced. */
  get lapsed(): AbortSignal {
    return this.#lapsed.signal;
  }

  get lengthMs(): number {
    return this.#claim.leaseMs;
  }

  onRenew(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  report({ delta, soFar }: { delta: string; soFar: string }): void {
    this.#delta += delta;
    this.outputSoFar = soFar;
    this.#isUnsaved = true;
    if (delta) this.#wake();
  }

  release(): void {
    clearTimeout(this.#lapseTimer);
    this.#isReleased = true;
    this.#wake();
  }

  async #keepRenewing(): Promise<void> {
    const interval = Math.min(1000, this.#claim.leaseMs / RENEWALS_A_LEASE);
    for (let wait = interval; !this.#isReleased;) {
      if (!this.#delta) await this.#pause(wait);
      if (this.#isReleased) return;
      // A failed renewal is tried again soon. If none succeeds in time, the lease lapses.
      wait = await this.#renew().then(
        () => interval,
        () => interval / 10,
      );
    }
  }

  #pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.#wake = () => (clearTimeout(timer), resolve());
    });
  }

  async #renew(): Promise<void> {
    const { turnId, key, callId, owner, leaseMs } = this.#claim;
    const text = this.#delta;
    const outputSoFar = this.#isUnsaved ? this.outputSoFar : undefined;
    const askedAt = monotonicMs();
    this.#delta = '';
    const isHeld = await this.#store.update(turnId, async (tx) => {
      const renewed = await renewLease(tx, key, { owner, leaseMs, outputSoFar });
      if (renewed && text) tx.emitDelta({ type: 'ToolOutputDelta', callId, text });
      return renewed;
    });
    if (outputSoFar === this.outputSoFar) this.#isUnsaved = false;
    if (!isHeld) this.#lapsed.abort();
    else if (!this.#isReleased) this.#extendFrom(askedAt);
  }

  #extendFrom(askedAt: number): void {
    this.expiresAt = askedAt + this.#claim.leaseMs * (1 - MARGIN);
    clearTimeout(this.#lapseTimer);
    this.#lapseTimer = setTimeout(() => this.#lapsed.abort(), this.expiresAt - monotonicMs());
    for (const listener of this.#listeners) listener();
  }
}
