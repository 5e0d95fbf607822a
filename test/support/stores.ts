import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { Store } from '../../store/store.ts';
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

export async function openStore(location, secrets) {
  const store = await Store.open(location, secrets);
  afterTest(() => store.close());
  return store;
}
