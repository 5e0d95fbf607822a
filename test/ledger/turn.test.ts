import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import Database from 'libsql';
import { columnsOf, initialParts, turnFromRow } from '../../ledger/turn.ts';
import { Secrets } from '../../protocol/secrets.ts';

const released = () => {
  const file = fileURLToPath(new URL('../fixtures/stores/0.1.db', import.meta.url));
  const copy = path.join(fs.mkdtempSync(path.join(os.tmpdir(), 'pawl-store-')), 'store.db');
  fs.copyFileSync(file, copy);
  const database = new Database(copy);
  const rows = database.prepare('select * from turns').all();
  database.close();
  fs.rmSync(path.dirname(copy), { recursive: true });
  return rows;
};

test('a released row is written back with the same keys and values, and keeps those of a newer version', () => {
  const rows = released();
  expect(rows.length).toBeGreaterThan(1);
  for (const row of rows) {
    const state = { ...JSON.parse(row.state), fromNewerVersion: true };
    const { state: written, ...columns } = columnsOf(turnFromRow(row), state, new Secrets());
    expect(row).toMatchObject(columns);
    expect(JSON.parse(written)).toMatchObject(state);
  }
});

test('a new row has every key that the release reads', () => {
  const [row] = released();
  const { threadUid, workspace, startsAt, options, labels, title, hasPrompt, parent, ...ofParts } = JSON.parse(
    row.state,
  );
  const written = JSON.parse(columnsOf(initialParts(0), {}, new Secrets()).state);
  expect(Object.keys(written)).toEqual(expect.arrayContaining(Object.keys(ofParts)));
});
