import { change, errorOf, forgesOf, repositoryAt, serve, signal, TOKEN } from './support.ts';

const comments = (count, from = 0) =>
  Array.from({ length: count }, (_, index) => ({ user: null, body: String(from + index) }));
const job = { name: 'test', state: 'failed', summary: '', jobId: '9' };

async function answering(answer) {
  const server = await serve(answer);
  return { ...server, remote: repositoryAt('github', server.url) };
}

test.each([
  [500, {}, 'ForgeUnavailable', /failed/],
  [200, '<html>', 'ForgeUnavailable', /not JSON/],
  [200, { number: 'one' }, 'ForgeUnavailable', /at "number"/],
  [
    422,
    { message: 'Validation Failed', errors: [{ message: 'A pull request already exists for a:b.' }] },
    'ForgeUnavailable',
    /already/,
  ],
  [
    422,
    { message: 'Validation Failed', errors: [{ field: 'base', code: 'invalid' }] },
    'DeliveryRefused',
    /base.*invalid/,
  ],
  [401, { message: `Bad ${TOKEN}` }, 'DeliveryRefused', /Bad \[redacted\].*a new one/],
  [403, { message: 'Resource not accessible by integration' }, 'DeliveryRefused', /rights/],
  [404, '', 'DeliveryRefused', /may see the repository/],
])('%i with %j is %s, after one request', async (status, body, kind, message) => {
  const { remote, requests } = await answering(() => ({ status, body }));
  const error = await errorOf(remote.openPull(change));
  expect(error).toMatchObject({ kind, message: expect.stringMatching(message) });
  expect(error.retryAt).toBeUndefined();
  expect(requests).toHaveLength(1);
});

const inSeconds = (seconds) => String(Math.round(Date.now() / 1000) + seconds);

test.each([
  [429, 30, () => ({ 'retry-after': '30' }), ''],
  [429, 200, () => ({ 'ratelimit-reset': inSeconds(200) }), ''],
  [403, 90, () => ({ 'retry-after': new Date(Date.now() + 90_000).toUTCString() }), ''],
  [403, 900, () => ({ 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': inSeconds(900) }), ''],
  [
    403,
    60,
    () => ({ 'x-ratelimit-remaining': '9', 'x-ratelimit-reset': inSeconds(900) }),
    'You have exceeded a secondary rate limit.',
  ],
])('a rate limit that comes as %i ends in %i seconds', async (status, seconds, headers, message) => {
  const { remote } = await answering(() => ({ status, headers: headers(), body: { message } }));
  const { kind, retryAt } = await errorOf(remote.logOf(job));
  expect(kind).toBe('ForgeUnavailable');
  expect((Date.parse(retryAt) - Date.now()) / 1000).toBeCloseTo(seconds, -1);
});

test('a forge that is down is unavailable, and an abort is not a failure of the forge', async () => {
  const [stop, reason] = [new AbortController(), new Error('Stopped.')];
  const { url, server } = await serve(() => new Promise(() => stop.abort(reason)));
  await expect(repositoryAt('github', url, 'acme/shop', stop.signal).pull(1)).rejects.toBe(reason);
  server.close().closeAllConnections();
  expect(await errorOf(repositoryAt('github', url).pull(1))).toMatchObject({ kind: 'ForgeUnavailable' });
});

test('a list is asked for conditionally, and a page that follows an unchanged one is found', async () => {
  let all = comments(100);
  const statuses = [];
  const { remote } = await answering(({ query, headers }) => {
    const body = all.slice((query.page - 1) * 100, query.page * 100);
    const etag = `"${query.page}-${body.length}"`;
    statuses.push(headers['if-none-match'] === etag ? 304 : 200);
    return { status: statuses.at(-1), headers: { etag }, body };
  });
  expect(await remote.commentsOn(1)).toHaveLength(100);
  all = comments(101);
  expect(await remote.commentsOn(1)).toHaveLength(101);
  expect(await remote.commentsOn(1)).toHaveLength(101);
  expect(statuses).toEqual([200, 200, 304, 200, 304, 304]);
});

test('no link or redirect takes the token to another origin', async () => {
  const log = `${'noise\n'.repeat(100_000)}failed with ${TOKEN}\n`;
  const other = await serve(() => ({ body: log }));
  const { remote } = await answering(({ path, query }) => {
    if (!path.endsWith('/comments')) return { status: 302, headers: { location: `${other.url}/blob?signature=1` } };
    if (path.includes('/shop/'))
      return { status: 301, headers: { location: `/api/v3/repositories/1/comments?page=${query.page}` } };
    return {
      headers: query.page === '1' ? { link: `<${other.url}/2>; rel="next"` } : {},
      body: comments(1, Number(query.page)),
    };
  });
  expect((await remote.commentsOn(1)).map(({ body }) => body)).toEqual(['1', '2']);
  expect(await errorOf(remote.pull(1))).toMatchObject({ kind: 'DeliveryRefused', httpStatus: 302 });
  expect(other.requests).toEqual([]);

  const tail = await remote.logOf(job);
  expect(tail).toMatch(/^(noise\n){10000,11000}failed with \[redacted\]\n$/);
  expect(other.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
});

test('a forge is reached through HTTPS_PROXY', async () => {
  const proxy = await serve(() => ({}));
  const tunnels = [];
  proxy.server.on('connect', (request, socket) => {
    tunnels.push(request.url);
    socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  });
  // Loopback, but not one of the spellings that go round a proxy.
  const url = `https://127.0.0.2:${new URL(proxy.url).port}`;
  const forges = forgesOf({}, { GITHUB_TOKEN: TOKEN, GITHUB_SERVER_URL: url, HTTPS_PROXY: proxy.url });
  expect(await errorOf(forges.of(`${url}/acme/shop`).open(signal).pull(1))).toMatchObject({ kind: 'ForgeUnavailable' });
  expect(tunnels).toEqual([new URL(url).host]);
});

test('a log that has expired is no failure', async () => {
  const { remote } = await answering(() => ({ status: 410 }));
  expect(await remote.logOf(job)).toBeUndefined();
});
