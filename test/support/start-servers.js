import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { joinLocalServer } from '../../dist/workers/local/server.js';
import { findProgram } from '../../dist/workers/programs.js';

/** One real Temporal server for all test files. Each test has a task queue of its own on it. */
export default async function startServers() {
  const progress = (message) => console.error(message);
  await findProgram('bwrap', { progress });
  const home = mkdtempSync(path.join(tmpdir(), 'pawl-test-server-'));
  const server = await joinLocalServer({ env: { ...process.env, PAWL_HOME: home }, progress });
  process.env.TEST_TEMPORAL_ADDRESS = server.address;
  globalThis.testServers = { home, server };
}
