// Loaded into each worker with --import. pawl has no hook for a crash, so this listens to its PostgreSQL driver, and
// knows a call's claim and its record by what their transactions write to the table `events`.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import type { EventOf, TurnEvent } from 'pawl';
import type pg from 'pg';
import type { CrashPoint } from './checker/faults.ts';

/** What a worker leaves in a trap. */
export type Crash = { pid: number; callId: string; at: number };

type Query = (this: pg.Client, text: unknown, values?: unknown, ...rest: unknown[]) => Promise<pg.QueryResult>;
type CallEvent = EventOf<'ToolCallBegin' | 'ToolCallEnd'>;

const { CHAOS_TRAPS: traps = '', CHAOS_DEFEAT_CLAIM: defeatsClaim } = process.env;
const WRITES_EVENTS = /^insert into "?events\b/;
const LOCKS_TURN = /\bfrom "?turns\b.*\bfor (no key )?update\b/s;
/** A claim that ends with its holder is no claim: the call is free to be run again. */
const FORGET_LAPSED_CLAIMS = `update calls set state = 'unclaimed'
  where turn_id = $1 and state = 'claimed' and lease_until <= extract(epoch from clock_timestamp()) * 1000`;

/** The first worker to pass an armed point takes the trap, says so, and dies on the spot. */
function pass(point: CrashPoint, event: CallEvent | undefined): void {
  if (!event) return;
  const trap = path.join(traps, point);
  try {
    fs.renameSync(`${trap}.armed`, `${trap}.taken`);
  } catch {
    return; // It is not armed.
  }
  const crash: Crash = { pid: process.pid, callId: event.callId, at: performance.timeOrigin + performance.now() };
  fs.writeFileSync(`${trap}.taken`, JSON.stringify(crash));
  fs.renameSync(`${trap}.taken`, `${trap}.sprung`);
  process.kill(process.pid, 'SIGKILL');
}

/** A call that begins and ends in one transaction was refused, and never claimed. */
function claimAndRecordIn(values: unknown[]) {
  const bodies = values.filter((value): value is string => typeof value === 'string' && value.startsWith('{'));
  const events = bodies.map((body) => JSON.parse(body) as TurnEvent);
  const ends = events.filter((event) => event.type === 'ToolCallEnd');
  return {
    claim: ends.length ? undefined : events.find((event) => event.type === 'ToolCallBegin'),
    record: ends.find(({ outcome }) => outcome === 'completed'),
  };
}

// The earlier release has a copy of its own.
const { Client } = createRequire(process.argv[1]!)('pg') as typeof pg;
const driver = Client.prototype as unknown as { query: Query };
const { query } = driver;
const uncommitted = new WeakMap<pg.Client, unknown[]>();

async function commit(client: pg.Client): Promise<pg.QueryResult> {
  const { claim, record } = claimAndRecordIn(uncommitted.get(client) ?? []);
  pass('crash-before-claim', claim);
  pass('crash-after-effect', record);
  const result = await query.call(client, 'commit');
  pass('crash-after-claim', claim);
  pass('crash-after-record', record);
  return result;
}

driver.query = function (text, values, ...rest) {
  const sql = String(text);
  if (sql === 'begin') uncommitted.set(this, []);
  if (sql === 'commit') return commit(this);
  if (WRITES_EVENTS.test(sql)) uncommitted.get(this)?.push(...(values as unknown[]));
  const result = query.call(this, text, values, ...rest);
  if (!defeatsClaim || !LOCKS_TURN.test(sql)) return result;
  return result.then(async (locked) => {
    await query.call(this, FORGET_LAPSED_CLAIMS, [locked.rows[0]?.id]);
    return locked;
  });
};
