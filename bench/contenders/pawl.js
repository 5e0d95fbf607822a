import assert from 'node:assert/strict';
import { existsSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { serverFiles } from '../../dist/workers/local/files.js';
import { timeRun } from '../lib/processes.js';
import { newUser } from '../lib/scratch.js';

export const PAWL = path.join(import.meta.dirname, '../../bin/pawl.js');

/** The environment of a new host, with the default configuration but for the provider. */
export function newPawlHost(model) {
  const user = newUser();
  const PAWL_CONFIG = path.join(user.HOME, 'config.toml');
  writeFileSync(
    PAWL_CONFIG,
    `model = "gpt-5.5"
provider = "bench"

[providers.bench]
base_url = "${model.url}"
# A long turn must never be compacted.
context_window = 100_000_000
`,
  );
  return { ...user, PAWL_CONFIG, PAWL_HOME: path.join(user.HOME, 'pawl') };
}

/** Gives a function that runs one turn with `pawl run` in local mode, and says how long the process took. */
export function localPawl(model) {
  const env = newPawlHost(model);
  return ({ prompt, workspace }) => {
    assert(!existsSync(serverFiles(env.PAWL_HOME).state), 'A local server is still running.');
    return timeRun(process.execPath, [PAWL, 'run', '--sandbox', 'workspace-write', prompt], { env, cwd: workspace });
  };
}
