import { setTimeout as sleep } from 'node:timers/promises';
import { countSeated, type Store } from '../../store/index.ts';
import type { Host } from './host.ts';

const POLL_MS = 50;

/** Holds a host to `max_active_turns`. A turn's seat is in its row, so the count survives a restart. */
export class Seats {
  readonly #store: Store;
  readonly #host: Host;
  /** Turns that were let in, and whose rows do not say so yet. */
  #entering = 0;
  readonly #line: { priority: number }[] = [];

  constructor(store: Store, host: Host) {
    this.#store = store;
    this.#host = host;
  }

  /** How many more turns could be let in now. */
  async free(): Promise<number> {
    return (await this.#unseated()) - this.#line.length;
  }

  /** Waits for a seat, in order of priority. `seat` must put it in the turn's row before it returns. */
  async enter<Result>(priority: number, signal: AbortSignal, seat: () => Promise<Result>): Promise<Result> {
    if (this.#host.isAlone) return seat();
    const ticket = { priority };
    this.#line.splice(this.#line.findLastIndex((other) => other.priority <= priority) + 1, 0, ticket);
    const isNext = () => this.#line[0] === ticket;
    try {
      while (!(isNext() && (await this.#unseated()) > 0 && isNext())) await sleep(POLL_MS, undefined, { signal });
      this.#entering++;
    } finally {
      this.#line.splice(this.#line.indexOf(ticket), 1);
    }
    return seat().finally(() => this.#entering--);
  }

  async #unseated(): Promise<number> {
    // One that finishes entering during the query may be in neither count afterwards.
    const entering = this.#entering;
    const seated = await this.#store.throughOutage(() => countSeated(this.#store.db, this.#host.id));
    return this.#host.limits.maxActiveTurns - seated - Math.max(entering, this.#entering);
  }
}
