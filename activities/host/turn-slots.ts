import { setTimeout as sleep } from 'node:timers/promises';
import { countTakenSlots, type Ledger } from '../../ledger/index.ts';
import type { Host } from '../../protocol/hosts.ts';

const POLL_MS = 50;

/** Holds a host to `max_active_turns`. A turn's slot is in its row, so the count survives a restart. */
export class TurnSlots {
  readonly #ledger: Ledger;
  readonly #host: Host;
  /** Turns that were let in, and whose rows do not say so yet. */
  #entering = 0;
  readonly #waiting: { priority: number }[] = [];

  constructor(ledger: Ledger, host: Host) {
    this.#ledger = ledger;
    this.#host = host;
  }

  /** How many more turns could be let in now. */
  async free(): Promise<number> {
    return (await this.#untaken()) - this.#waiting.length;
  }

  /** Waits for a slot, in order of priority. `record` must put it in the turn's row before it returns. */
  async take<Result>(priority: number, signal: AbortSignal, record: () => Promise<Result>): Promise<Result> {
    if (this.#host.isAlone) return record();
    const ticket = { priority };
    this.#waiting.splice(this.#waiting.findLastIndex((other) => other.priority <= priority) + 1, 0, ticket);
    const isNext = () => this.#waiting[0] === ticket;
    try {
      while (!(isNext() && (await this.#untaken()) > 0 && isNext())) await sleep(POLL_MS, undefined, { signal });
      this.#entering++;
    } finally {
      this.#waiting.splice(this.#waiting.indexOf(ticket), 1);
    }
    return record().finally(() => this.#entering--);
  }

  async #untaken(): Promise<number> {
    // One that finishes entering during the query may be in neither count afterwards.
    const entering = this.#entering;
    const taken = await this.#ledger.throughOutage(() => countTakenSlots(this.#ledger, this.#host.id));
    return this.#host.limits.maxActiveTurns - taken - Math.max(entering, this.#entering);
  }
}
