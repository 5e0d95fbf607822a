// The ways to a live model: llama-server on each of its APIs and behind LiteLLM, or else the user's own provider.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { parse } from 'smol-toml';
import { MODEL, serve, startLlama, WINDOW } from '../../bench/shared/llama.ts';
import { freePort } from '../../bench/shared/programs.ts';

const MAX_OUTPUT_TOKENS = 48;
const GATEWAY_KEY = 'sk-live-test-7c41e09b52d86fa3';
/** Left to itself, SmolLM2 ends its list of calls with a comma, and llama-server cannot parse that. */
const spellOut = (call) => `Repeat this exactly: <tool_call>[${JSON.stringify(call)}]</tool_call>`;

/** With an empty home and none of the user's variables, it has no provider's key and nothing to report to. */
async function startLiteLlm(program, origin) {
  const HOME = fs.mkdtempSync(path.join(os.tmpdir(), 'pawl-litellm-'));
  const file = path.join(HOME, 'config.yaml');
  const litellm_params = { model: `openai/${MODEL}`, api_base: `${origin}/v1`, api_key: 'unused' };
  // Its own retries would hide the server's death from pawl.
  const router_settings = { num_retries: 0, disable_cooldowns: true };
  fs.writeFileSync(file, JSON.stringify({ model_list: [{ model_name: MODEL, litellm_params }], router_settings }));
  const port = await freePort();
  const env = {
    HOME,
    PATH: process.env.PATH,
    LITELLM_MASTER_KEY: GATEWAY_KEY,
    LITELLM_MODE: 'PRODUCTION',
    LITELLM_LOCAL_MODEL_COST_MAP: 'True',
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS: 'True',
    LITELLM_LOCAL_BLOG_POSTS: 'True',
    LITELLM_LOCAL_AUTOROUTER_PRESETS: 'True',
    LITELLM_LOCAL_POLICY_TEMPLATES: 'True',
    AWS_EC2_METADATA_DISABLED: 'true',
    NO_GCE_CHECK: 'true',
  };
  const args = ['--config', file, '--host', '127.0.0.1', '--port', String(port)];
  const url = `http://127.0.0.1:${port}`;
  const kill = await serve(program, args, `${url}/health/liveliness`, env);
  return { origin: url, kill: () => kill().then(() => fs.rmSync(HOME, { recursive: true })) };
}

function localRoutes() {
  const installed = JSON.parse(process.env.LIVE_INSTALLED);
  let llama, gateway;
  beforeAll(async () => (llama = await startLlama(installed.llama, MAX_OUTPUT_TOKENS)));
  afterAll(() => Promise.all([llama?.kill(), gateway?.kill()]));
  const throughGateway = async () => (gateway ??= await startLiteLlm(installed.gateway, llama.origin));
  const route = (name, api, front) => ({
    name,
    provider: 'live',
    env: { LIVE_KEY: GATEWAY_KEY },
    spellOut: process.env.LIVE_WEIGHTS ? undefined : spellOut,
    server: () => llama,
    table: async () => ({
      api,
      base_url: `${(await front()).origin}/v1`,
      model: MODEL,
      api_key_env: 'LIVE_KEY',
      context_window: WINDOW,
      max_output_tokens: MAX_OUTPUT_TOKENS,
      idle_timeout_ms: 900_000,
      // Enough to outlast the loading of the model.
      max_retries: 10,
    }),
  });
  return [
    ...['chat', 'responses', 'anthropic'].map((api) => route(`llama-server, ${api}`, api, () => llama)),
    route('LiteLLM, chat', 'chat', throughGateway),
  ];
}

/** Only the provider's table is taken from the user's configuration, so that none of its hooks or servers runs. */
function ownRoute(provider) {
  const { PAWL_CONFIG, LIVE_MODEL } = process.env;
  const table = PAWL_CONFIG ? parse(fs.readFileSync(PAWL_CONFIG, 'utf8')).providers?.[provider] : {};
  const env = Object.entries(process.env).filter(([name]) => /^(OPENAI|ANTHROPIC)_|_proxy$/i.test(name));
  return {
    name: provider,
    provider,
    env: Object.fromEntries(env),
    table: async () => ({ ...table, ...(LIVE_MODEL && { model: LIVE_MODEL }) }),
  };
}

export const liveRoutes = () => (process.env.LIVE_PROVIDER ? [ownRoute(process.env.LIVE_PROVIDER)] : localRoutes());
