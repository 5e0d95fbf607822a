import { generateKeyPairSync, verify } from 'node:crypto';
import { locate } from '../../forge/location.ts';
import { configSchema } from '../../protocol/config.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { errorOf, forgesOf, routes, serve, signal, TOKEN } from './support.ts';

const table = (kind, url, more) => ({ kind, url, token_env: 'TOKEN', ...more });
const basic = (pair) => Buffer.from(pair).toString('base64');

test.each([
  ['https://github.com/acme/shop', 'https://github.com', 'https://github.com/acme/shop.git'],
  ['git@GitHub.com:acme/shop.git', 'https://github.com', 'https://github.com/acme/shop.git'],
  ['https://me@github.com/Special/shop.git/', 'https://github.com/special', 'https://github.com/Special/shop.git'],
  ['https://github.com/specialist/shop', 'https://github.com', 'https://github.com/specialist/shop.git'],
  ['https://x.example/lab/a/b/shop', 'https://x.example/lab', 'https://x.example/lab/a/b/shop.git'],
  ['ssh://git@x.example:2222/a/b/shop.git', 'https://x.example/lab', 'https://x.example/lab/a/b/shop.git'],
  ['https://y.example/team/shop', 'https://y.example/team', 'https://y.example/team/shop.git'],
])('%s is served by %s', (repository, url, cloneUrl) => {
  const tables = {
    special: table('github', 'https://github.com/special/'),
    lab: table('gitlab', 'https://x.example/lab'),
    team: table('gitea', 'https://y.example/team', { api_url: 'https://y.example/api/v1' }),
  };
  const forge = forgesOf(tables, { GITHUB_TOKEN: TOKEN }).of(repository);
  expect(forge).toMatchObject({ url, cloneUrl, pollIntervalMs: 60_000, writesPerMinute: 8 });
});

test.each([
  'http://x.example/lab/a/shop',
  'https://x.example:8443/lab/a/shop',
  'https://x.example.org/lab/a/shop',
  'https://x.example/label/a/shop',
  'https://x.example/lab/../a/b/shop',
  'https://x.example/lab/a%2F../shop',
  'https://x.example/lab/shop',
  'https://github.com/acme/shop',
  '/srv/git/shop.git',
])('%s has no forge', (repository) => {
  expect(forgesOf({ lab: table('gitlab', 'https://x.example/lab') }).of(repository)).toBeUndefined();
});

test.each([
  ['github', 'https://github.com', 'https://api.github.com'],
  ['github', 'https://acme.ghe.com', 'https://api.acme.ghe.com'],
  ['github', 'https://ghe.example/acme', 'https://ghe.example/api/v3'],
  ['gitlab', 'https://gitlab.com/acme', 'https://gitlab.com/api/v4'],
])('the API of the %s at %s is %s', (kind, url, apiUrl) => {
  expect(locate(table(kind, url), `${new URL(url).origin}/acme/shop`)).toMatchObject({ apiUrl, path: 'acme/shop' });
});

test("an Enterprise Server's GITHUB_TOKEN is for that server alone", () => {
  const forges = forgesOf({}, { GITHUB_TOKEN: TOKEN, GITHUB_SERVER_URL: 'https://ghe.example' });
  expect(forges.of('https://ghe.example/acme/shop')).toMatchObject({ url: 'https://ghe.example' });
  expect(forges.of('https://github.com/acme/shop')).toBeUndefined();
});

test.each([
  [{ token_env: undefined }, /exactly one of/],
  [{ token_command: 'vault' }, /exactly one of/],
  [{ token_env: undefined, app_id: 1 }, /both app_id and private_key_env/],
  [{ kind: 'gitea', token_env: undefined, app_id: 1, private_key_env: 'KEY' }, /only where kind/],
  [{ url: 'https://me:secret@x.example' }, /must not hold credentials/],
  [{ poll_interval: '0s' }, /at least 100ms/],
])('the table with %j is refused', (more, message) => {
  expect(() => configSchema.parse({ forges: { main: table('github', 'https://x.example', more) } })).toThrow(message);
});

test('a token is a secret from the start, and a missing one fails when it is needed', async () => {
  const secrets = new Secrets();
  const tables = {
    a: table('gitlab', 'https://a.example'),
    b: table('gitea', 'https://b.example', { token_env: 'UNSET' }),
  };
  const forges = forgesOf(tables, { TOKEN: `${TOKEN}\n` }, { secrets });
  expect(secrets.values).toEqual([basic(`oauth2:${TOKEN}`), TOKEN]);
  expect(await forges.of('https://a.example/a/b').credentials(signal)).toEqual({ username: 'oauth2', password: TOKEN });
  const error = await errorOf(forges.of('https://b.example/a/b').credentials(signal));
  expect(error).toMatchObject({ kind: 'EnvVar', message: expect.stringContaining('UNSET') });
});

test("a command's token is kept, and asked for once more after a 401", async () => {
  let valid = 'command-token-1';
  const { url } = await serve(({ headers }) =>
    headers.authorization === `Bearer ${valid}` ? { body: [] } : { status: 401 },
  );
  const [secrets, runs] = [new Secrets(), []];
  const runCommand = async (...args) => ({ stdout: `command-token-${runs.push(args)}\n` });
  const forges = forgesOf({ main: { kind: 'gitea', url, token_command: 'vault' } }, {}, { secrets, runCommand });
  const ask = () => forges.of(`${url}/acme/shop`).open(signal).commentsOn(1);

  await ask();
  await ask();
  expect(runs).toEqual([['vault', `${url}/acme/shop.git`, signal]]);
  valid = 'command-token-2';
  expect(await ask()).toEqual([]);
  expect(secrets.values).toEqual(expect.arrayContaining([valid, basic(`oauth2:${valid}`)]));
  valid = 'none';
  expect(await errorOf(ask())).toMatchObject({ kind: 'DeliveryRefused', httpStatus: 401 });
  expect(runs).toHaveLength(3);
});

test.each([
  [{ stdout: '', problem: 'it exited with 1' }, 'it exited with 1'],
  [{ stdout: 'Welcome!\nsome-token' }, 'a token and nothing else'],
])('a command that gives %j is refused', async (result, words) => {
  const tables = { main: { kind: 'gitea', url: 'https://a.example', token_command: 'vault' } };
  const forge = forgesOf(tables, {}, { runCommand: async () => result }).of('https://a.example/a/b');
  expect(await errorOf(forge.credentials(signal))).toMatchObject({
    kind: 'DeliveryRefused',
    message: expect.stringContaining(words),
  });
});

test('a GitHub App gets a token for each repository, and keeps it until it is near its end', async () => {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const KEY = privateKey.export({ type: 'pkcs1', format: 'pem' }).replaceAll('\n', '\\n');
  let issued = 0;
  const { url, requests } = await serve(
    routes('/api/v3', {
      'GET /repos/acme/shop/installation': { id: 7 },
      'GET /repos/acme/brief/installation': { id: 7 },
      'POST /app/installations/7/access_tokens': ({ body: { repositories } }) => {
        const expires_at = new Date(Date.now() + (repositories[0] === 'shop' ? 3_600_000 : 60_000));
        return { status: 201, body: { token: `ghs_${repositories.join()}_${++issued}`, expires_at } };
      },
    }),
  );
  const secrets = new Secrets();
  const tables = { main: { kind: 'github', url, app_id: 42, private_key_env: 'KEY' } };
  const forges = forgesOf(tables, { KEY }, { secrets });
  const tokenOf = async (name) => (await forges.of(`${url}/acme/${name}`).credentials(signal)).password;

  const tokens = [];
  for (const name of ['shop', 'brief', 'shop', 'brief']) tokens.push(await tokenOf(name));
  expect(tokens).toEqual(['ghs_shop_1', 'ghs_brief_2', 'ghs_shop_1', 'ghs_brief_3']);
  expect(secrets.values).toEqual(expect.arrayContaining([KEY, ...tokens, basic('x-access-token:ghs_shop_1')]));

  const [header, claims, signature] = requests[0].headers.authorization.slice('Bearer '.length).split('.');
  expect(verify('sha256', Buffer.from(`${header}.${claims}`), publicKey, Buffer.from(signature, 'base64url'))).toBe(
    true,
  );
  expect(JSON.parse(Buffer.from(claims, 'base64url').toString())).toMatchObject({ iss: 42 });
  expect((await errorOf(tokenOf('other'))).message).toBe('Install the GitHub App 42 on acme/other.');
  const broken = forgesOf(tables, { KEY: 'key.pem' }).of(`${url}/acme/shop`);
  expect(await errorOf(broken.credentials(signal))).toMatchObject({ kind: 'EnvVar' });
});
