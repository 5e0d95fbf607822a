// The three agents, each with its own default prompt and tools.
import fs from 'node:fs';
import path from 'node:path';
import { CODEX, newCodexUser } from '../contenders.ts';
import { newUser } from '../scratch.ts';
import { MODEL, WINDOW } from '../shared/llama.ts';
import { PAWL } from '../shared/programs.ts';
import { confined } from './confined.ts';

interface Setting {
  url: string;
  workspace: string;
  /** The program of mini-swe-agent. */
  mini: string;
}

export interface TaskAgent {
  env: NodeJS.ProcessEnv;
  command(prompt: string): [string, ...string[]];
}

function pawl({ url }: Setting): TaskAgent {
  const user = newUser();
  const PAWL_CONFIG = path.join(user.HOME, 'config.toml');
  const provider = `{ base_url = "${url}", context_window = ${WINDOW}, idle_timeout_ms = 3_600_000 }`;
  fs.writeFileSync(PAWL_CONFIG, `model = "${MODEL}"\nprovider = "bench"\nproviders.bench = ${provider}\n`);
  return { env: { ...user, PAWL_CONFIG }, command: (prompt) => [process.execPath, PAWL, 'run', prompt] };
}

function codex({ url }: Setting): TaskAgent {
  const settings = [`model_context_window=${WINDOW}`, 'model_providers.bench.stream_idle_timeout_ms=3600000'];
  const options = ['--sandbox', 'workspace-write', ...settings.flatMap((setting) => ['-c', setting])];
  return {
    env: newCodexUser(url, { model: MODEL }),
    command: (prompt) => [process.execPath, CODEX, 'exec', ...options, prompt],
  };
}

function miniSweAgent({ url, workspace, mini }: Setting): TaskAgent {
  const env = {
    ...newUser(),
    OPENAI_API_BASE: url,
    OPENAI_API_KEY: 'unused',
    LITELLM_LOCAL_MODEL_COST_MAP: 'True',
    MSWEA_CONFIGURED: 'true',
    MSWEA_COST_TRACKING: 'ignore_errors',
    // It would otherwise retry the meter's refusal for minutes.
    MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT: '1',
  };
  const options = ['--yolo', '--exit-immediately', '--model', `openai/${MODEL}`];
  return { env, command: (prompt) => confined([workspace, env.HOME], [mini, ...options, '--task', prompt]) };
}

export const AGENTS: Record<string, (setting: Setting) => TaskAgent> = { pawl, codex, mini: miniSweAgent };
