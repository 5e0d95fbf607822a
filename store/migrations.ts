import { sql, type Kysely } from 'kysely';
import { UsageError } from '../protocol/errors.ts';
import type { Backend } from './backend.ts';
import type { Schema } from './schema.ts';

/** One list of statements per version. A released version is never edited: add another. */
const migrations: ((types: Backend['types']) => string[])[] = [
  ({ bytes }) => [
    `create table threads (id text primary key, uid text not null unique, turns integer not null)`,
    `create table turns (
      id text primary key,
      thread_id text not null references threads on delete cascade,
      ordinal integer not null,
      root_id text,
      fingerprint text not null,
      task_queue text not null,
      status text not null,
      host text,
      seated integer not null,
      waiting_on text,
      since bigint not null,
      created_at bigint not null,
      last_seq integer not null,
      control_seq integer not null,
      state text not null,
      unique (thread_id, ordinal))`,
    `create index turns_by_age on turns (created_at, id)`,
    `create index turns_by_status on turns (status, created_at)`,
    `create index turns_by_root on turns (root_id) where root_id is not null`,
    `create index turns_seated on turns (host) where seated = 1`,
    `create table labels (
      turn_id text not null references turns on delete cascade,
      name text not null,
      value text not null,
      primary key (turn_id, name))`,
    `create index labels_by_value on labels (name, value)`,
    `create table hosts (queue text primary key, name text not null, task_queue text not null, alive_until bigint not null)`,
    `create table checkpoints (
      thread_id text primary key references threads on delete cascade,
      turn_id text not null,
      revision integer not null,
      earlier ${bytes} not null,
      own ${bytes} not null)`,
    `create table requests (turn_id text primary key references turns on delete cascade, body text not null)`,
    `create table items (
      thread_id text not null references threads on delete cascade,
      position integer not null,
      body text not null,
      primary key (thread_id, position))`,
    `create table events (
      turn_id text not null references turns on delete cascade,
      seq integer not null,
      type text not null,
      body text not null,
      primary key (turn_id, seq))`,
    `create table calls (
      turn_id text not null references turns on delete cascade,
      step integer not null,
      position integer not null,
      state text not null,
      call text not null,
      owner text,
      claimed_at bigint,
      lease_until bigint,
      output_so_far text,
      parking text,
      result text,
      revision integer,
      primary key (turn_id, step, position))`,
    `create table diffs (
      turn_id text primary key references turns on delete cascade,
      revision integer not null,
      tree text not null,
      patch ${bytes} not null,
      truncated integer not null,
      thread_patch ${bytes},
      thread_truncated integer not null,
      changed_files text not null)`,
  ],
  ({ bytes }) => [
    `alter table diffs add column thread_delta ${bytes}`,
    `alter table diffs add column utf8_patch ${bytes}`,
    `alter table diffs add column gaps text`,
    `alter table checkpoints add column details text`,
  ],
  () => [
    `create table forge_writes (forge text primary key, next_at bigint not null)`,
    `create table watches (
      thread_id text primary key references threads on delete cascade,
      status text not null,
      state text not null)`,
    `alter table diffs add column digest text`,
    `create table batches (
      id text primary key,
      fingerprint text not null,
      task_queue text not null,
      status text not null,
      created_at bigint not null,
      team text,
      defaults text not null,
      state text not null)`,
    `create table batch_items (
      batch_id text not null references batches on delete cascade,
      position integer not null,
      name text not null,
      input text not null,
      phase text not null,
      turn_id text,
      thread_id text,
      outcome text,
      primary key (batch_id, position))`,
    `create index batch_items_by_phase on batch_items (batch_id, phase, position)`,
    `create table tokens (
      name text primary key,
      hash text not null unique,
      roles text not null,
      team text,
      created_at bigint not null,
      expires_at bigint)`,
    `create table spend (
      day text not null,
      team text not null,
      model text not null,
      nanodollars bigint,
      tokens bigint not null,
      turns integer not null,
      primary key (day, team, model))`,
    `alter table hosts add column slots integer`,
    `alter table turns add column team text`,
    `create index turns_by_team on turns (team, created_at, id) where team is not null`,
    `create table batch_events (
      batch_id text not null references batches on delete cascade,
      seq integer not null,
      body text not null,
      primary key (batch_id, seq))`,
  ],
  () => [
    `create table subscriptions (task_queue text primary key, body text not null)`,
    `create table outbox (
      id text primary key,
      receiver text not null,
      host text not null,
      type text not null,
      turn_id text,
      batch_id text,
      body text not null,
      attempts integer not null,
      due_at bigint,
      given_up_at bigint,
      error text)`,
    `create index outbox_due on outbox (receiver, due_at)`,
  ],
];

async function versionOf(backend: Backend, db: Kysely<Schema>): Promise<number> {
  if (!(await backend.hasTable(db, 'pawl_migrations'))) return 0;
  const { rows } = await sql<{ version: number }>`select max(version) as version from pawl_migrations`.execute(db);
  const version = rows[0]?.version ?? 0;
  if (version > migrations.length) {
    throw new UsageError(
      `The store has format ${version}, from a newer pawl; this one reads up to ${migrations.length}. Upgrade pawl.`,
    );
  }
  return version;
}

/** `turns` comes first, as in most transactions, so that those which have begun can finish. */
function tablesAt(version: number, { types }: Backend): string[] {
  const statements = migrations.slice(0, version).flatMap((migration) => migration(types));
  return [
    ...new Set(['turns', ...statements.flatMap((statement) => /^create table (\w+)/.exec(statement)?.[1] ?? [])]),
  ];
}

/** Brings the store up to date, whole or not at all. Safe when several processes start together. */
export async function migrate(backend: Backend): Promise<void> {
  if ((await versionOf(backend, backend.db)) === migrations.length) return;
  await backend.db.transaction().execute(async (db) => {
    await backend.serialize(db, 'migrations');
    let version = await versionOf(backend, db);
    // Workers of the version before may be in the middle of their turns.
    if (version > 0 && version < migrations.length) await backend.lockTables(db, tablesAt(version, backend));
    await sql`create table if not exists pawl_migrations (version integer primary key)`.execute(db);
    for (const migration of migrations.slice(version)) {
      for (const statement of migration(backend.types)) await sql.raw(statement).execute(db);
      await sql`insert into pawl_migrations values (${++version})`.execute(db);
    }
  });
}
