import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { joinLocalServer } from '../../dist/workers/local/server.js';
import { findProgram } from '../../dist/workers/programs.js';
import { createPostgres } from './postgres-server.js';

/** One real Temporal and one PostgreSQL for all test files. Each test has its own task queue and database. */
export default async function startServers() {
  const progress = (message) => console.error(message);
  await findProgram('bwrap', { progress });
  const postgres = await createPostgres();
  process.env.TEST_POSTGRES_URL = postgres.url;
  const home = mkdtempSync(path.join(tmpdir(), 'pawl-test-server-'));
  const server = await joinLocalServer({ env: { ...process.env, PAWL_HOME: home }, progress });
  process.env.TEST_TEMPORAL_ADDRESS = server.address;
  globalThis.testServers = { home, server, postgres };
}
