import { describeError } from '../../protocol/errors.ts';
import type { Log } from '../../protocol/operations.ts';
import { claimLength, monotonicMs, type Lease } from '../../sandbox/index.ts';
import { announceHost, forgetHost, type Store } from '../../store/index.ts';
import type { Host } from './host.ts';

/** Keeps telling the store that this host is there. */
export class Presence implements Lease {
  /** What outlives a call, as a session does, runs under this lease. */
  expiresAt = 0;
  readonly #listeners = new Set<() => void>();
  readonly #store: Store;
  readonly #host: Host;
  readonly #leaseMs: number;
  readonly #log: Log;
  #timer: NodeJS.Timeout | undefined;
  #beating: Promise<void> | undefined;
  #lastBeat = -Infinity;
  #unbrokenSince = 0;

  constructor(store: Store, host: Host, leaseMs: number, log: Log) {
    this.#store = store;
    this.#host = host;
    this.#leaseMs = leaseMs;
    this.#log = log;
  }

  get isCurrent(): boolean {
    return performance.now() - this.#lastBeat < this.#leaseMs;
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
      this.#host.isAlone ? forgetHost(this.#store, this.#host.queue) : announceHost(this.#store, this.#host, -1)
    ).catch(() => {});
  }

  async #beat(): Promise<void> {
    const askedAt = monotonicMs();
    await announceHost(this.#store, this.#host, this.#leaseMs);
    this.expiresAt = askedAt + claimLength(this.#leaseMs);
    for (const listener of this.#listeners) listener();
    if (!this.isCurrent) this.#unbrokenSince = performance.now();
    this.#lastBeat = performance.now();
  }
}
