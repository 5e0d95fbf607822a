// Whether a turn costs more, in time and in the store, as its thread grows.
import assert from 'node:assert/strict';
import Database from 'libsql';
import { startCluster, type Row } from '../contenders.ts';
import { atMost, compare, figure, interleave } from '../report.ts';
import { newRepository } from '../scratch.ts';

/** The bytes of all values in all tables. */
function storedBytes(file: string): number {
  const database = new Database(file);
  const column = (query: string) => database.prepare(query).raw().all().flat() as (string | number | null)[];
  let bytes = 0;
  for (const table of column(`select name from sqlite_master where type = 'table'`)) {
    for (const name of column(`select name from pragma_table_info('${table}')`))
      bytes += Number(column(`select sum(length(cast("${name}" as blob))) from "${table}"`)[0]);
  }
  database.close();
  return bytes;
}

export const thread: Row = async (model, isQuick) => {
  const { late, rounds } = isQuick ? { late: 8, rounds: 3 } : { late: 100, rounds: 21 };
  const cluster = await startCluster(model);
  const workspace = { git: { url: `file://${newRepository()}` } };

  /** Each turn adds a file of 1 KB. */
  function newThread() {
    let latest: string | undefined;
    let count = 0;
    return async () => {
      const name = `turn-${++count}.txt`;
      const { prompt } = model.expectTurn((step) =>
        step === 1 ? `head -c 768 /dev/urandom | base64 > ${name}` : undefined,
      );
      const [bytesBefore, startedAt] = [storedBytes(cluster.store), performance.now()];
      const handle = await (latest
        ? cluster.client.resume(latest, { prompt })
        : cluster.client.start({ prompt, workspace }));
      const result = await handle.result();
      const ms = performance.now() - startedAt;
      assert.deepEqual([result.status, result.changedFiles], ['completed', [name]]);
      latest = handle.id;
      return { ms, bytes: storedBytes(cluster.store) - bytesBefore };
    };
  }

  const nextOfLong = newThread();
  for (let turn = 1; turn < late - Math.floor(rounds / 2); turn++) await nextOfLong();
  const { long, short } = await interleave(rounds, {
    long: nextOfLong,
    async short() {
      const next = newThread();
      await next();
      return next();
    },
  });
  const sideBySide = (unit: 'ms' | 'bytes') =>
    compare(
      long.map((turn) => turn[unit]),
      'turn 2',
      short.map((turn) => turn[unit]),
      unit,
      atMost(1.2),
    );
  return [
    { measure: `Turn ${figure(late)} of a thread on a clone, from its start to its end`, ...sideBySide('ms') },
    { measure: 'What it adds to the store', ...sideBySide('bytes') },
  ];
};
