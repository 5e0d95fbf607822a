import { failure } from '../protocol/errors.ts';
import type { DeltaBody, EventBody, TurnEvent } from '../protocol/events.ts';
import type { Item } from '../protocol/items.ts';
import { Secrets } from '../protocol/secrets.ts';
import type { WaitingOn } from '../protocol/workflow.ts';
import { passwordsIn, Store, storeLocation, type Change, type Database, type Schema } from '../store/index.ts';
import { Subscriptions, traceNotice, type Notice } from './outbox/subscriptions.ts';
import { activeMsOf, columnsOf, isRunning, turnFromRow, type Turn, type TurnDetails, type TurnParts } from './turn.ts';

/** A `Ledger`, or a transaction on it. */
export interface Readable {
  readonly db: Database;
}

/** The handle that this folder's functions take. Only they call `update`. */
export class Ledger {
  readonly store: Store;
  readonly secrets: Secrets;
  readonly subscriptions: Subscriptions;
  /** Hears of each event that this process has committed. What a root turn repeats of a sub-agent's is left out. */
  onEvent: ((event: EventBody, turn: Turn, now: number) => void) | undefined;

  /** Opens the store that `PAWL_STORE` or `PAWL_HOME` names. */
  static async open(env: NodeJS.ProcessEnv, secrets = new Secrets()): Promise<Ledger> {
    const location = storeLocation(env);
    for (const password of passwordsIn(location)) secrets.add(password);
    return new Ledger(await Store.open(location), secrets);
  }

  private constructor(store: Store, secrets: Secrets) {
    this.store = store;
    this.secrets = secrets;
    this.subscriptions = new Subscriptions(store, secrets);
  }

  get db(): Database {
    return this.store.db;
  }

  now(): Promise<number> {
    return this.store.now();
  }

  async turn(id: string): Promise<Turn | undefined> {
    const row = await this.db.selectFrom('turns').selectAll().where('id', '=', id).executeTakeFirst();
    return row && turnFromRow(row);
  }

  /**
   * Runs `change` in one transaction. Changes to one turn never overlap. `beforeLock` is for large writes, which would hold
   * up the turn's leases. They commit with the change, or not at all.
   */
  async update<Result>(
    turnId: string,
    change: (tx: TurnTransaction) => Result | Promise<Result>,
    beforeLock?: (db: Database) => Promise<void>,
  ): Promise<Result> {
    const { tx, result } = await this.store.transaction(async (db, changes) => {
      await beforeLock?.(db);
      const locked = await this.#lock(db, turnId);
      const done = { tx: locked, result: await change(locked) };
      changes.push(...(await locked.flush()));
      return done;
    });
    for (const event of tx.emitted) this.onEvent?.(event, tx.turn, tx.now);
    return result;
  }

  /** Says so, in a sentence, if the store's disk is full. */
  fullDisk(): Promise<string | undefined> {
    return this.store.backend.fullDisk();
  }

  /** Repeats an idempotent operation for as long as the database is away. */
  throughOutage<Result>(operation: () => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    return this.store.throughOutage(operation, signal);
  }

  /** Returns a function that ends the watch. */
  watch(change: Change, listener: () => void): () => void {
    return this.store.watch(change, listener);
  }

  close(): Promise<void> {
    return this.store.close();
  }

  async #lock(db: Database, turnId: string): Promise<TurnTransaction> {
    const { now, forUpdate } = this.store.backend;
    const row = await db
      .selectFrom('turns')
      .selectAll()
      .select(now.as('now'))
      .where('id', '=', turnId)
      .modifyEnd(forUpdate)
      .executeTakeFirst();
    if (!row) throw notInStore(turnId);
    return new TurnTransaction(db, row, this, (other) => this.#lock(db, other));
  }
}

export const notInStore = (turnId: string) =>
  failure('ThreadNotFound', `Turn ${turnId} is not in this worker's store. Check PAWL_STORE.`);

/** One atomic change to a turn, made under its row's lock. */
export class TurnTransaction {
  readonly db: Database;
  readonly turn: Turn;
  /** On the store's clock. */
  readonly now: number;
  /** The lasting events of this change. */
  readonly emitted: EventBody[] = [];
  readonly #row: Schema['turns'];
  readonly #state: TurnDetails & Record<string, unknown>;
  readonly #timeline: TurnParts['timeline'];
  readonly #secrets: Secrets;
  readonly #subscriptions: Subscriptions;
  readonly #lock: (turnId: string) => Promise<TurnTransaction>;
  #root: TurnTransaction | undefined;
  readonly #events: Schema['events'][] = [];
  readonly #items: Schema['items'][] = [];
  readonly #notices: Notice[] = [];

  constructor(
    db: Database,
    row: Schema['turns'] & { now: number },
    { secrets, subscriptions }: Pick<Ledger, 'secrets' | 'subscriptions'>,
    lock: (turnId: string) => Promise<TurnTransaction>,
  ) {
    this.db = db;
    this.now = row.now;
    this.#row = row;
    this.#state = JSON.parse(row.state) as TurnDetails & Record<string, unknown>;
    this.turn = turnFromRow(row, this.#state);
    this.#timeline = this.turn.timeline;
    this.#secrets = secrets;
    this.#subscriptions = subscriptions;
    this.#lock = lock;
  }

  /** The writable form of a part, for the module that owns it. Changes are saved with the transaction. */
  edit<Name extends Exclude<keyof TurnParts, 'timeline'>>(name: Name): TurnParts[Name] {
    return (this.turn as TurnParts)[name];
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

  holdsKey(value: unknown): boolean {
    return this.#secrets.isIn(value);
  }

  retitle(title: string): void {
    this.#state.title = title;
  }

  emit(event: EventBody): void {
    this.emitted.push(event);
    this.#notices.push({ type: event.type, body: this.#push(event, { seq: ++this.#timeline.lastSeq }) });
    if (event.type === 'TurnComplete' || event.type === 'TurnAborted') this.#notices.push(traceNotice({}));
  }

  /** Emits the end of a delivery that was asked for at `from`. After the envelope it is in no log, since that stays last. */
  announce(event: Extract<EventBody, { type: 'Delivered' }>, from: number): void {
    if (isRunning(this.turn)) return this.emit(event);
    this.emitted.push(event);
    this.#notices.push(
      { type: event.type, body: this.#stamp(event, {}) },
      traceNotice({ lateDelivery: { from, to: this.now } }),
    );
  }

  emitDelta(delta: DeltaBody): void {
    this.#timeline.lastSeq++;
    this.#push(delta, {});
  }

  /** False if the turn has had this warning before. */
  warnOnce(message: string): boolean {
    if (this.#timeline.warned.includes(message)) return false;
    this.#timeline.warned = [...this.#timeline.warned, message];
    this.emit({ type: 'Warning', message });
    return true;
  }

  /** Makes this turn the one that appends to its thread's rollout, from `position` on. */
  takeRollout(position: number): void {
    this.#timeline.nextItem = position;
  }

  append(...items: Item[]): void {
    for (const item of items) {
      if (this.#timeline.nextItem === null)
        throw failure('Fatal', `Turn ${this.turn.id} is not its thread's current turn.`);
      this.#items.push({ thread_id: this.turn.threadId, position: this.#timeline.nextItem++, body: this.encode(item) });
    }
  }

  waitOn(what: WaitingOn | null): void {
    if (this.#timeline.waitingOn === what) return;
    Object.assign(this.#timeline, { activeMs: activeMsOf(this.turn, this.now), waitingOn: what, since: this.now });
  }

  /** Leaves the time since the last `waitOn` out of the turn's active time. */
  discountWait(): void {
    this.#timeline.since = this.now;
  }

  /** Makes the turn's running work look at it again. */
  wakeWatchers(): void {
    this.#timeline.controlSeq++;
  }

  /** Writes what was gathered, and says who should hear of it. */
  async flush(): Promise<Change[]> {
    const { db, turn } = this;
    if (this.#items.length) await db.insertInto('items').values(this.#items).execute();
    if (this.#events.length) await db.insertInto('events').values(this.#events).execute();
    // A root turn repeats its sub-agents' approvals, and its trace holds their spans.
    if (!turn.parent)
      await this.#subscriptions.enqueue(this, { taskQueue: turn.taskQueue, turnId: turn.id }, this.#notices);
    const columns = columnsOf(turn, this.#state, this.#secrets);
    // A delta changes only `last_seq`, and must not cost a new copy of `state`.
    const changed = Object.entries(columns).filter(
      ([name, value]) => this.#row[name as keyof typeof columns] !== value,
    );
    if (changed.length)
      await db.updateTable('turns').set(Object.fromEntries(changed)).where('id', '=', turn.id).execute();

    const changes = (await this.#root?.flush()) ?? [];
    if (columns.last_seq !== this.#row.last_seq) changes.push({ topic: 'events', turnId: turn.id });
    if (columns.control_seq !== this.#row.control_seq) changes.push({ topic: 'control', turnId: turn.id });
    return changes;
  }

  #stamp({ type, ...fields }: EventBody | DeltaBody, position: Pick<TurnEvent, 'seq'>): object {
    const { id, threadId } = this.turn;
    return { type, threadId, turnId: id, ...position, at: new Date(this.now).toISOString(), ...fields };
  }

  #push(body: EventBody | DeltaBody, position: Pick<TurnEvent, 'seq'>): object {
    const event = this.#stamp(body, position);
    this.#events.push({
      turn_id: this.turn.id,
      seq: this.#timeline.lastSeq,
      type: body.type,
      body: this.encode(event),
    });
    return event;
  }
}
