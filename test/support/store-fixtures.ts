import fs from 'node:fs';
import { fileURLToPath } from 'node:url';
import Database from 'libsql';
import { isPostgres } from '../../store/location.ts';
import { query } from './postgres.ts';

const folder = fileURLToPath(new URL('../fixtures/stores/', import.meta.url));

export const recordedVersions = () =>
  fs.readdirSync(folder).flatMap((name) => (name.endsWith('.json') ? [name.slice(0, -'.json'.length)] : []));

function literal(value) {
  if (typeof value === 'string') return `'${value.replaceAll("'", "''")}'`;
  return value !== null && typeof value === 'object' ? `'\\x${Buffer.from(value).toString('hex')}'` : String(value);
}

/** The tables are the same on both databases, but for the name of one type. */
function dumpForPostgres(database) {
  const objects = database.prepare('select type, name, sql from sqlite_master where sql is not null').all();
  const rowsOf = (table) => database.prepare(`select * from ${table}`).raw().all();
  const statements = objects.flatMap(({ type, name, sql }) => [
    sql.replaceAll(/\bblob\b/gi, 'bytea'),
    ...(type === 'table' ? rowsOf(name) : []).map((row) => `insert into ${name} values (${row.map(literal).join()})`),
  ]);
  return `${statements.join(';\n')};\n`;
}

/** Saves a SQLite store, its dump for PostgreSQL, and what a client has read from it. */
export function keepStore(version, file, read) {
  const database = new Database(file);
  fs.rmSync(`${folder}${version}.db`, { force: true });
  database.exec(`vacuum into ${literal(`${folder}${version}.db`)}`);
  fs.writeFileSync(`${folder}${version}.sql`, dumpForPostgres(database));
  fs.writeFileSync(`${folder}${version}.json`, `${JSON.stringify(read, null, 2)}\n`);
  database.close();
}

/** Fills an empty store, and returns what was read from it. Its workspaces move to the scratch folder `root`. */
export async function loadStore(version, location, root) {
  const text = fs.readFileSync(`${folder}${version}.json`, 'utf8');
  const recordedRoot = JSON.parse(text).root;
  const moved = (column) => `${column} = replace(${column}, ${literal(recordedRoot)}, ${literal(root)})`;
  // The recording host is gone, whatever this machine's clock says.
  const move = `update turns set ${moved('state')}; update events set ${moved('body')}; update hosts set alive_until = 0`;
  if (isPostgres(location)) {
    await query(location, fs.readFileSync(`${folder}${version}.sql`, 'utf8') + move);
  } else {
    fs.copyFileSync(`${folder}${version}.db`, location);
    const database = new Database(location);
    database.exec(move);
    database.close();
  }
  return JSON.parse(text.replaceAll(recordedRoot, root));
}
