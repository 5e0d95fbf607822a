import { UsageError } from '../../protocol/errors.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { loadConfig, loadSetup } from '../../workers/config.ts';
import { KEY, Scratch } from '../support/scratch.ts';

const load = async (content) => loadConfig({}, (await Scratch.create()).write('config.toml', content));

test('a file saved on Windows is read', async () => {
  const { config } = await load('\uFEFFmodel = "m"\r\n[providers.p]\r\nmax_retries = 0\r\n');
  expect(config).toMatchObject({ model: 'm', providers: { p: { max_retries: 0 } } });
});

test('a command of several lines, saved on Windows, has no carriage return', async () => {
  const { config } = await load('[[hooks.Stop]]\r\ncommand = """\r\nmake\r\nmake test"""\r\n');
  expect(config.hooks.Stop[0].command).toBe('make\nmake test');
});

test.each([
  ['modle', 'modle = "m"'],
  ['providers.p.api_key', `[providers.p]\napi_key = "${KEY}"`],
  ['providers.p.api_key_env', `[providers.p]\napi_key_env = "${KEY}"`],
  ['providers.p.base_url', `[providers.p]\nbase_url = "http://me:${KEY}@127.0.0.1/v1"`],
  ['providers.p.max_retries', '[providers.p]\nmax_retries = -1'],
  ['providers.p.idle_timeout_ms', '[providers.p]\nidle_timeout_ms = "5s"'],
  ['line 2', `model = "m"\nkey = ${KEY}`],
  ['UTF-8', Buffer.from('\uFEFFmodel = "m"', 'utf16le')],
])('a refusal names %s and quotes no key', async (cause, content) => {
  const error = await load(content).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toContain(cause);
  expect(error.message).not.toContain(KEY);
});

test('only the default file may be missing', async () => {
  const scratch = await Scratch.create();
  const env = { XDG_CONFIG_HOME: scratch.outside };
  expect((await loadConfig(env)).file).toBeUndefined();
  await expect(loadConfig({ ...env, PAWL_CONFIG: scratch.file('gone.toml') })).rejects.toThrow('gone.toml');
});

test.each([
  ['sandbox.pass_env', { sandbox: { pass_env: ['TOKEN'] }, environments: { app: { setup_env: ['TOKEN'] } } }],
  ['environments.b.pass_env', { environments: { a: { setup_env: ['TOKEN'] }, b: { pass_env: ['TOKEN'] } } }],
  ['environments.a.pass_env', { environments: { a: { pass_env: ['OPENAI_API_KEY'] } } }],
])('%s may not name a secret', async (key, config) => {
  await expect(loadSetup({ env: {}, config, secrets: new Secrets() })).rejects.toThrow(key);
});
