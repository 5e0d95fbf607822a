import { randomUUID } from 'node:crypto';
import type { Socket } from 'node:net';
import { sql, type Kysely } from 'kysely';
import pg from 'pg';
import type { Schema } from './schema.ts';
import type { Change, Topic, Watchers } from './watchers.ts';

const CHANNEL = 'pawl_changes';
const RECONNECT_MS = 250;
const topics: Topic[] = ['events', 'control'];

/** Carries changes between processes over one LISTEN connection each, so that no watcher has to poll. */
export class Notifications {
  readonly #sender = randomUUID();
  readonly #config: pg.ClientConfig;
  readonly #watchers: Watchers;
  #client: pg.Client | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(config: pg.ClientConfig, watchers: Watchers) {
    this.#config = config;
    this.#watchers = watchers;
    void this.#listen();
  }

  async announce(db: Kysely<Schema>, { topic, turnId }: Change): Promise<void> {
    await sql`select pg_notify(${CHANNEL}, ${`${this.#sender} ${topic} ${turnId}`})`.execute(db);
  }

  close(): void {
    clearTimeout(this.#retry);
    this.#disconnect();
  }

  async #listen(): Promise<void> {
    const client = (this.#client = new pg.Client(this.#config));
    const reconnect = () => {
      if (this.#client !== client) return;
      this.#disconnect();
      this.#retry = setTimeout(() => void this.#listen(), RECONNECT_MS * (1 + Math.random())).unref();
    };
    client.on('error', reconnect).on('notification', ({ payload = '' }) => this.#receive(payload));
    try {
      await client.connect();
      await client.query(`listen ${CHANNEL}`);
    } catch {
      return reconnect();
    }
    (client.connection.stream as Socket).unref();
    // Whatever was announced while nobody listened is gone.
    for (const turnId of this.#watchers.turnIds) for (const topic of topics) this.#watchers.notify({ topic, turnId });
  }

  #receive(payload: string): void {
    const [sender, name, ...id] = payload.split(' ');
    const topic = topics.find((each) => each === name);
    // The store has already told this process's watchers of its own changes.
    if (topic && sender !== this.#sender) this.#watchers.notify({ topic, turnId: id.join(' ') });
  }

  /** Does not wait for the server, which may be gone. */
  #disconnect(): void {
    const client = this.#client;
    this.#client = undefined;
    void client?.end();
    client?.connection.stream.destroy();
  }
}
