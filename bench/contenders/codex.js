import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { timeRun } from '../lib/processes.js';
import { newUser } from '../lib/scratch.js';

const CODEX = path.join(import.meta.dirname, '../node_modules/.bin/codex');

/** Gives a function that runs one turn with `codex exec`, and says how long the process took. */
export function codex(model, { loginShell = true } = {}) {
  const user = newUser();
  const env = { ...user, CODEX_HOME: path.join(user.HOME, 'codex') };
  mkdirSync(env.CODEX_HOME);
  writeFileSync(
    path.join(env.CODEX_HOME, 'config.toml'),
    `model = "gpt-5.5"
model_provider = "bench"
check_for_update_on_startup = false
allow_login_shell = ${loginShell}

[model_providers.bench]
name = "bench"
base_url = "${model.url}"
wire_api = "responses"

# It would leave its mount points, an empty .git among them, in the machine's /tmp.
[sandbox_workspace_write]
exclude_slash_tmp = true

[analytics]
enabled = false

[feedback]
enabled = false

[features]
plugins = false
`,
  );
  return ({ prompt, workspace }) =>
    timeRun(process.execPath, [CODEX, 'exec', '--sandbox', 'workspace-write', prompt], { env, cwd: workspace });
}
