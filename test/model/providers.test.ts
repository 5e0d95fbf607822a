import { Providers } from '../../model/providers.ts';
import { configSchema } from '../../protocol/config.ts';
import { UsageError } from '../../protocol/errors.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { fault, reply, say } from '../../testing/index.ts';
import { withHeaders } from '../../testing/replies.ts';
import { checkSetup } from '../../workers/config.ts';
import { KEY } from '../support/scratch.ts';
import { Asker } from './asker.ts';

const done = reply(say('done'));
const base_url = 'http://127.0.0.1:1/v1';
const providersOf = (config, env = {}) => new Providers(configSchema.parse(config), env, new Secrets());
const check = ({ setup }) => checkSetup(setup, { sandbox: 'danger-full-access' });
const byCommand = (api_key_command) => ({ api_key_env: undefined, api_key_command });
const COUNTING = byCommand('cat; echo >> workspace/runs; echo "printed-key-$(grep -c "" workspace/runs)"');

test.each([
  [true, {}, {}],
  [true, {}, { OPENAI_BASE_URL: 'https://api.openai.com/v1/' }],
  [false, {}, { OPENAI_BASE_URL: base_url }],
  [false, { base_url }, {}],
  [false, { api: 'chat' }, {}],
  [false, { websocket: false }, {}],
  [true, { base_url, websocket: true }, {}],
])('websocket is %s for openai with %j and %j', (expected, openai, env) => {
  expect(providersOf({ providers: { openai } }, env).get('openai').websocket).toBe(expected);
});

test.each(['', '/', '/v1', '/v1/'])('ANTHROPIC_BASE_URL may end in "%s"', (end) => {
  const providers = providersOf({}, { ANTHROPIC_BASE_URL: `http://127.0.0.1:1/gateway${end}` });
  expect(providers.get('anthropic').base_url).toBe('http://127.0.0.1:1/gateway/v1');
});

test.each([
  [{}, { ANTHROPIC_API_KEY: KEY }, {}, ['anthropic', 'claude-opus-5-6']],
  [{}, { ANTHROPIC_API_KEY: KEY, OPENAI_API_KEY: KEY }, {}, ['openai', 'gpt-6.2-sol']],
  [{ model: 'own' }, { ANTHROPIC_API_KEY: KEY }, {}, ['openai', 'own']],
  [{ model: 'own' }, {}, { provider: 'anthropic' }, ['anthropic', 'claude-opus-5-6']],
  [{ model: 'own' }, {}, { provider: 'ollama' }, ['ollama', 'own']],
])('file %j, variables %j and options %j choose %j', (config, env, options, expected) => {
  const { provider, model } = providersOf(config, env).choose(options);
  expect([provider.name, model]).toEqual(expected);
});

test.each([
  ['providers.p.websocket', { api: 'chat', websocket: true }],
  ['providers.p.api_key_command', { api_key_env: 'A', api_key_command: 'true' }],
  ['providers.p.api_key_header', { api_key_header: 'api-key' }],
  ['providers.p.headers.Upgrade', { headers: { Upgrade: 'h2c' } }],
  ['sandbox.pass_env', { env_headers: { 'x-team': 'SHARED' } }],
])('%s is refused', (key, p) => {
  expect(() => providersOf({ providers: { p: { base_url, ...p } }, sandbox: { pass_env: ['SHARED'] } })).toThrow(key);
});

test('a command replaces the variable of a built-in provider', () => {
  const providers = providersOf({ providers: { openai: { api_key_command: 'true' } } });
  expect(providers.get('openai').api_key_env).toBeUndefined();
});

describe.each(['http', 'websocket'])('over %s', (transport) => {
  test('headers and query go out, and rate limits come back', async () => {
    const limits = { 'x-ratelimit-remaining-tokens': '9' };
    const provider = {
      api_key_header: 'Api-Key',
      headers: { 'User-Agent': 'ours' },
      env_headers: { 'x-team': 'TEAM' },
      query: { 'api-version': 'a&b' },
    };
    const asker = await Asker.start(withHeaders(done, limits), provider, { TEAM: 'team-secret' });
    asker.model.handshakeHeaders = limits;
    expect((await asker.ask({ transport })).rateLimits).toEqual(limits);
    const [request] = asker.requests;
    const headers = { 'api-key': KEY, 'user-agent': 'ours', 'x-team': 'team-secret' };
    expect(request).toMatchObject({ transport, url: '/v1/responses?api-version=a%26b', headers });
    expect(request.headers.authorization).toBeUndefined();
    expect(asker.secrets.values).toContain('team-secret');
  });

  test('turns share a printed key, and its one refresh', async () => {
    const script = ({ headers }) => (headers.authorization === 'Bearer printed-key-2' ? done : fault.status(401));
    const asker = await Asker.start(script, COUNTING);
    await check(asker);
    const replies = await Promise.all(['a', 'b', 'c'].map((turnId) => asker.ask({ transport, turnId })));
    expect(replies.map(({ type }) => type)).toEqual(['completed', 'completed', 'completed']);
    expect([asker.lines('runs'), asker.requests.length]).toEqual([2, 6]);
    expect(asker.secrets.values).toEqual(expect.arrayContaining(['printed-key-1', 'printed-key-2']));
  });

  test('a second 401 is Unauthorized', async () => {
    const asker = await Asker.start(fault.status(401), COUNTING);
    asker.model.refuseUpgrades = 401;
    expect((await asker.ask({ transport })).error.kind).toBe('Unauthorized');
    expect([asker.lines('runs'), asker.requests.length + asker.model.upgrades]).toEqual([2, 2]);
  });
});

test.each([`echo ${KEY}; echo ${KEY} >&2; exit 3`, 'true', `echo Hello; echo ${KEY}`])(
  'the failure of `%s` quotes no output',
  async (command) => {
    const asker = await Asker.start(done, byCommand(command));
    const { error } = await asker.ask().catch((thrown) => thrown);
    expect(error.kind).toBe('RefreshTokenFailed');
    expect(JSON.stringify(error)).not.toContain(KEY);
    await expect(check(asker)).rejects.toThrow(UsageError);
  },
);

test('a failed command is run again, and an abort ends only its own wait', async () => {
  const command = `[ -e ran ] || { touch ran; exit 1; }; until [ -e workspace/go ]; do sleep 0.02; done; echo ${KEY}`;
  const asker = await Asker.start(done, byCommand(command));
  await expect(asker.ask()).rejects.toThrow('exited with 1');
  const [aborted, patient] = [asker.ask({ signal: AbortSignal.timeout(20) }), asker.ask()];
  expect((await aborted).type).toBe('interrupted');
  asker.write('go', '');
  expect((await patient).type).toBe('completed');
});

test('a missing header variable is EnvVar', async () => {
  const asker = await Asker.start(done, { env_headers: { 'x-team': 'UNSET_TEAM' } });
  await expect(asker.ask()).rejects.toMatchObject({ error: { kind: 'EnvVar' } });
  await expect(check(asker)).rejects.toThrow('UNSET_TEAM');
});
