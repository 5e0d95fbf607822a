import { randomUUID } from 'node:crypto';
import type { Socket } from 'node:net';
import { Kysely, PostgresDialect, sql, type PostgresPool } from 'kysely';
import pg from 'pg';
import { describeError, errorCodeOf } from '../protocol/errors.ts';
import type { Backend, Change, Topic, Watchers } from './backend.ts';
import { planTls, type TlsPlan } from './postgres-tls.ts';
import type { Schema } from './schema.ts';

const POOL_SIZE = 10;
const SILENCE_MS = 60_000;
/** What a write gets from a primary that a failover has demoted. */
const READ_ONLY = '25006';
const DISK_FULL = '53100';
const TIMED_OUT = '57014';
const LOCK_TRIES = 30;
/** PgBouncer gives nearly all of its errors this code, whatever their cause. */
const PROTOCOL_VIOLATION = '08P01';

/** SQLSTATEs: lost connection, shutdown or start-up, killed session, no room, and a transaction that gave way. */
const outageStates = /^(0800[0-7]|57P0[1235]|25P03|25006|53[123]00|40001|40P01)$/;
const networkCodes = /^(ECONN(REFUSED|RESET|ABORTED)|EPIPE|ETIMEDOUT|E(HOST|NET)(UNREACH|DOWN)|ENOTFOUND|EAI_AGAIN)$/;
/** `pg` gives its own connection errors no code. */
const driverMessages = /^(Connection terminated|timeout exceeded when trying to connect|Client .* is not queryable)/;
/** The errors of a pooler that waiting does not cure. */
const poolerRefusals =
  /authentication|password|no such (database|user)|does not exist|not (allowed|permitted)|login rejected|pg_hba|unsupported|(SSL|TLS) required|bad packet/i;
const NO_TLS = 'The server does not support SSL connections';

function isOutage(error: unknown): boolean {
  const code = errorCodeOf(error);
  const { message = '', syscall } = (error ?? {}) as Partial<NodeJS.ErrnoException>;
  if (code === undefined) return driverMessages.test(message);
  // PostgreSQL's own errors name the routine that raised them.
  if (code === PROTOCOL_VIOLATION) return !(error as pg.DatabaseError).routine && !poolerRefusals.test(message);
  // A server that is down has removed its Unix socket.
  return outageStates.test(code) || networkCodes.test(code) || (code === 'ENOENT' && syscall === 'connect');
}

export async function openPostgres(url: string, watchers: Watchers): Promise<Backend> {
  const types = new pg.TypeOverrides();
  types.setTypeParser(pg.types.builtins.INT8, Number);
  types.setTypeParser(pg.types.builtins.NUMERIC, Number);
  const { connectionString, attempts } = planTls(url, process.env);
  const config: pg.ClientConfig = {
    connectionString,
    fallback_application_name: 'pawl',
    types,
    connectionTimeoutMillis: 5000,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
  };
  const withPool = (max: number) =>
    new Kysely<Schema>({ dialect: new PostgresDialect({ pool: createPool({ ...config, max }, attempts) }) });
  const [db, leaseDb] = [withPool(POOL_SIZE), withPool(1)];
  const notifications = new Notifications(config, attempts, watchers);
  return {
    db,
    leaseDb,
    types: { bytes: 'bytea' },
    now: sql<number>`floor(extract(epoch from clock_timestamp()) * 1000)::bigint`,
    // The weaker lock lets others insert rows that refer to this one.
    forUpdate: sql`for no key update`,
    serialize: async (on, name) => {
      await sql`select pg_advisory_xact_lock(hashtextextended(${`pawl:${name}`}, 0))`.execute(on);
    },
    lockTables,
    announce: (on, change) => notifications.announce(on, change),
    // A query, unlike to_regclass, also sees a table that was made while this transaction waited for a lock.
    hasTable: async (on, name) =>
      (await sql`select 1 from pg_tables where schemaname = current_schema() and tablename = ${name}`.execute(on)).rows
        .length > 0,
    isOutage,
    fullDisk: () => fullDiskOf(db),
    close: async () => {
      notifications.close();
      await Promise.all([db.destroy(), leaseDb.destroy()]);
    },
  };
}

/**
 * Others lock these tables in any order. So each try gives way before the server's `deadlock_timeout` of 1 s is up,
 * which would have it end one of the two transactions.
 */
async function lockTables(db: Kysely<Schema>, names: string[]): Promise<void> {
  const run = (statements: string) => sql.raw(statements).execute(db);
  await run('savepoint unlocked');
  for (let tries = 0; tries < LOCK_TRIES; tries++) {
    try {
      await run('set local statement_timeout = 800');
      await run(`lock table ${names.join(', ')}`);
      await run('set local statement_timeout = default');
      return;
    } catch (error) {
      if (errorCodeOf(error) !== TIMED_OUT) throw error;
      await run('rollback to unlocked; select pg_sleep(0.5)');
    }
  }
  throw new Error(
    'It must be migrated, but a long transaction, such as a backup, is using its tables. Try again later.',
  );
}

/** The server does not say how much room it has, but a new table needs some. */
async function fullDiskOf(db: Kysely<Schema>): Promise<string | undefined> {
  try {
    await sql`create temporary table pawl_room on commit drop as select 1`.execute(db);
    return undefined;
  } catch (error) {
    return errorCodeOf(error) === DISK_FULL
      ? `The disk of the PostgreSQL server is full: ${describeError(error)}.`
      : undefined;
  }
}

const socketOf = (client: pg.ClientBase) => (client as pg.Client).connection.stream as Socket;

async function setUpSession(client: pg.ClientBase): Promise<void> {
  // Keep-alive does not probe while data is unacknowledged, so a query to a vanished host would hang for minutes.
  const socket = socketOf(client);
  socket.setTimeout(SILENCE_MS).on('timeout', () => socket.destroy());
  client.on('error', () => {});
  // A frozen worker would otherwise keep a turn's row locked for ever. PgBouncer refuses this as a startup parameter.
  await client.query('set idle_in_transaction_session_timeout = 3000');
}

function createPool(config: pg.PoolConfig, attempts: TlsPlan['attempts']): PostgresPool {
  let attempt = 0;
  class Client extends pg.Client {
    constructor() {
      super({ ...config, ssl: attempts[attempt] });
    }
  }
  // oxlint-disable-next-line typescript/no-misused-promises -- The pool awaits `onConnect`, although its types do not say so.
  const pool = new pg.Pool({ ...config, Client, onConnect: setUpSession, allowExitOnIdle: true })
    // The pool drops a broken connection, and whoever was using it hears of the error from their query.
    .on('error', () => {})
    // A new connection finds the new primary.
    .on('connect', (client) =>
      client.connection.on('errorMessage', (error) => errorCodeOf(error) === READ_ONLY && void client.end()),
    )
    .on('acquire', (client) => socketOf(client).setTimeout(SILENCE_MS))
    .on('release', (_error, client) => socketOf(client).setTimeout(0));

  /** Whether the server takes TLS is remembered for as long as a connection to it is open. */
  async function connect(): Promise<pg.PoolClient> {
    if (!pool.totalCount) attempt = 0;
    const first = attempt;
    try {
      return await pool.connect();
    } catch (refusal) {
      if (attempts.length === 1 || isOutage(refusal)) throw refusal;
      attempt = 1 - first;
      return pool.connect().catch((error: unknown) => {
        attempt = first;
        if (describeError(error) === NO_TLS) throw refusal;
        if (describeError(refusal) === NO_TLS || isOutage(error)) throw error;
        // Either may hold the real cause.
        throw Object.assign(refusal as Error, { cause: error });
      });
    }
  }
  return { connect, end: () => pool.end() };
}

const CHANNEL = 'pawl_changes';
const RECONNECT_MS = 250;
const topics: Topic[] = ['events', 'control'];

/** Carries changes between processes over one LISTEN connection each, so that no watcher has to poll. */
class Notifications {
  readonly #sender = randomUUID();
  readonly #config: pg.ClientConfig;
  readonly #attempts: TlsPlan['attempts'];
  readonly #watchers: Watchers;
  #client: pg.Client | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(config: pg.ClientConfig, attempts: TlsPlan['attempts'], watchers: Watchers) {
    this.#config = config;
    this.#attempts = attempts;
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

  async #listen(attempt = 0): Promise<void> {
    const client = (this.#client = new pg.Client({ ...this.#config, ssl: this.#attempts[attempt] }));
    const reconnect = () => {
      if (this.#client !== client) return;
      this.#disconnect();
      this.#retry = setTimeout(() => void this.#listen(), RECONNECT_MS * (1 + Math.random())).unref();
    };
    client.on('error', reconnect).on('notification', ({ payload = '' }) => this.#receive(payload));
    try {
      await client.connect();
      await client.query(`listen ${CHANNEL}`);
    } catch (error) {
      if (this.#client !== client || isOutage(error) || attempt + 1 === this.#attempts.length) return reconnect();
      this.#disconnect();
      return this.#listen(attempt + 1);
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
