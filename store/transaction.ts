import type { Kysely } from 'kysely';
import type { DeltaBody, EventBody, TurnEvent } from '../protocol/events.ts';
import type { Item } from '../protocol/items.ts';
import type { Secrets } from '../protocol/secrets.ts';
import type { WaitingOn } from '../protocol/workflow.ts';
import type { Schema } from './schema.ts';
import { activeMsOf, turnFromRow, turnToRow, type Turn } from './turn.ts';
import type { Change } from './watchers.ts';

/** One atomic change to a turn, made under its row's lock. Changes to `turn` are saved with it. */
export class TurnTransaction {
  readonly db: Kysely<Schema>;
  readonly turn: Turn;
  /** On the store's clock. */
  readonly now: number;
  /** The lasting events of this change. */
  readonly emitted: EventBody[] = [];
  readonly #row: Schema['turns'];
  readonly #secrets: Secrets;
  readonly #lock: (turnId: string) => Promise<TurnTransaction>;
  #root: TurnTransaction | undefined;
  readonly #events: Schema['events'][] = [];
  readonly #items: Schema['items'][] = [];

  constructor(
    db: Kysely<Schema>,
    row: Schema['turns'] & { now: number },
    secrets: Secrets,
    lock: (turnId: string) => Promise<TurnTransaction>,
  ) {
    this.db = db;
    this.turn = turnFromRow(row);
    this.now = row.now;
    this.#row = row;
    this.#secrets = secrets;
    this.#lock = lock;
  }

  /** For a sub-agent, the user's turn, changed in this same transaction. Locks are only ever taken in this order. */
  async root(): Promise<TurnTransaction> {
    const { parent } = this.turn;
    return parent ? (this.#root ??= await this.#lock(parent.rootId)) : this;
  }

  /** Everything that is stored passes through here, so no key is. */
  encode(value: unknown): string {
    return this.#secrets.stringify(value);
  }

  holdsKey(text: string): boolean {
    return this.#secrets.redact(text) !== text;
  }

  /** Latin-1 maps bytes to characters one to one, so all but a key stays exact. */
  encodeBytes(bytes: Buffer): Buffer {
    return Buffer.from(this.#secrets.redact(bytes.toString('latin1')), 'latin1');
  }

  emit(event: EventBody): void {
    this.emitted.push(event);
    this.#push(event, { seq: ++this.turn.lastSeq });
  }

  /** False if the turn has had this warning before. */
  warnOnce(message: string): boolean {
    if (this.turn.warned.includes(message)) return false;
    this.turn.warned.push(message);
    this.emit({ type: 'Warning', message });
    return true;
  }

  emitDelta(delta: DeltaBody): void {
    this.turn.lastSeq++;
    this.#push(delta, {});
  }

  append(...items: Item[]): void {
    for (const item of items) {
      if (this.turn.nextItem === null) throw new Error(`Turn ${this.turn.id} is not its thread's current turn.`);
      this.#items.push({ thread_id: this.turn.threadId, position: this.turn.nextItem++, body: this.encode(item) });
    }
  }

  waitOn(what: WaitingOn | null): void {
    if (this.turn.waitingOn === what) return;
    this.turn.activeMs = activeMsOf(this.turn, this.now);
    this.turn.waitingOn = what;
    this.turn.since = this.now;
  }

  /** Makes the turn's running work look at it again. */
  alert(): void {
    this.turn.controlSeq++;
  }

  /** Writes what was gathered, and says who should hear of it. */
  async flush(): Promise<Change[]> {
    const { db, turn } = this;
    if (this.#items.length) await db.insertInto('items').values(this.#items).execute();
    if (this.#events.length) await db.insertInto('events').values(this.#events).execute();
    const { changing } = turnToRow(turn, (state) => this.encode(state));
    const changed = Object.entries(changing).some(
      ([column, value]) => this.#row[column as keyof typeof changing] !== value,
    );
    if (changed) await db.updateTable('turns').set(changing).where('id', '=', turn.id).execute();
    const changes = (await this.#root?.flush()) ?? [];
    if (turn.lastSeq !== this.#row.last_seq) changes.push({ topic: 'events', turnId: turn.id });
    if (turn.controlSeq !== this.#row.control_seq) changes.push({ topic: 'control', turnId: turn.id });
    return changes;
  }

  #push({ type, ...fields }: EventBody | DeltaBody, position: Pick<TurnEvent, 'seq'>): void {
    const { id, threadId, lastSeq } = this.turn;
    const event = { type, threadId, turnId: id, ...position, at: new Date(this.now).toISOString(), ...fields };
    this.#events.push({ turn_id: id, seq: lastSeq, type, body: this.encode(event) });
  }
}
