import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { Ledger } from '../../ledger/ledger.ts';
import { emptyDatabase } from './postgres.ts';
import { afterTest } from './scratch.ts';

function sqliteLocation() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'pawl-store-'));
  afterTest(() => fs.rmSync(folder, { recursive: true }));
  return path.join(folder, 'store.db');
}

/** For `describe.each`: the name of a database, and a function that gives an empty one. */
export const databases = [
  ['SQLite', sqliteLocation],
  ['PostgreSQL', emptyDatabase],
];

export async function openLedger(location, secrets) {
  const ledger = await Ledger.open({ PAWL_STORE: location }, secrets);
  afterTest(() => ledger.close());
  return ledger;
}
