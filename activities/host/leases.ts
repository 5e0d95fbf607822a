import { announceHost, forgetHost, renewClaim, type CallClaim, type Ledger } from '../../ledger/index.ts';
import { describeError } from '../../protocol/errors.ts';
import { claimLength, type Host } from '../../protocol/hosts.ts';
import type { Log } from '../../protocol/operations.ts';
import { monotonicMs, type Lease } from '../../sandbox/index.ts';

/** The lease ends here a little before it does in the store, so a command is dead before its row can be fenced. */
const MARGIN = 0.05;
const RENEWALS_A_LEASE = 7;
const FRESH_MS = 2000;

/** Keeps a claim alive, and the output so far in the store with it. */
export class CallLease implements Lease {
  expiresAt = 0;
  outputSoFar = '';
  readonly #ledger: Ledger;
  readonly #claim: CallClaim;
  readonly #listeners = new Set<() => void>();
  readonly #lapsed = new AbortController();
  #isReleased = false;
  #lapseTimer: NodeJS.Timeout | undefined;
  #delta = '';
  #isUnsaved = false;
  #wake = () => {};

  /** `askedAt` is when the claim was asked for, on the clock of `monotonicMs`. */
  constructor(ledger: Ledger, claim: CallClaim, askedAt: number) {
    this.#ledger = ledger;
    this.#claim = claim;
    this.#extendFrom(askedAt);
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
    const delta = this.#delta;
    const soFar = this.#isUnsaved ? this.outputSoFar : undefined;
    const askedAt = monotonicMs();
    this.#delta = '';
    const isHeld = await renewClaim(this.#ledger, this.#claim, { soFar, delta });
    if (soFar === this.outputSoFar) this.#isUnsaved = false;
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

/** Keeps telling the store that this host is there. */
export class HostLease implements Lease {
  /** What outlives a call, as a session or an MCP server does, runs under this lease. */
  expiresAt = 0;
  readonly #listeners = new Set<() => void>();
  readonly #ledger: Ledger;
  readonly host: Host;
  readonly #leaseMs: number;
  readonly #log: Log;
  #timer: NodeJS.Timeout | undefined;
  #beating: Promise<void> | undefined;
  #lastBeat = -Infinity;
  #unbrokenSince = 0;

  constructor(ledger: Ledger, host: Host, leaseMs: number, log: Log) {
    this.#ledger = ledger;
    this.host = host;
    this.#leaseMs = leaseMs;
    this.#log = log;
  }

  get isCurrent(): boolean {
    return performance.now() - this.#lastBeat < this.#leaseMs;
  }

  /** Whether the last renewal is so recent that nobody is about to take this host for lost. */
  get isFresh(): boolean {
    return performance.now() - this.#lastBeat < FRESH_MS;
  }

  /** How long this host has been there without a gap. It cannot hold another's absence against it for any longer. */
  get uptimeMs(): number {
    return this.isCurrent ? performance.now() - this.#unbrokenSince : 0;
  }

  onRenew(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  async start(): Promise<void> {
    await this.#beat();
    const beatInBackground = () => {
      this.#beating ??= this.#beat()
        .catch((error: unknown) => this.#log.warn({ error: describeError(error) }, 'the store does not answer'))
        .finally(() => (this.#beating = undefined));
    };
    this.#timer = setInterval(beatInBackground, Math.min(1000, this.#leaseMs / 5));
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    await this.#beating;
    // If the store is away, the lease runs out by itself.
    await (
      this.host.isAlone ? forgetHost(this.#ledger, this.host.queue) : announceHost(this.#ledger, this.host, -1)
    ).catch(() => {});
  }

  async #beat(): Promise<void> {
    const askedAt = monotonicMs();
    await announceHost(this.#ledger, this.host, this.#leaseMs);
    this.expiresAt = askedAt + claimLength(this.#leaseMs);
    for (const listener of this.#listeners) listener();
    if (!this.isCurrent) this.#unbrokenSince = performance.now();
    this.#lastBeat = performance.now();
  }
}
