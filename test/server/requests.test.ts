import { Readable } from 'node:stream';
import { Validator } from '@cfworker/json-schema';
import { ApiLab, TOKEN } from './api.ts';

const routesOf = ({ paths }) =>
  Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => [method.toUpperCase(), path]),
  );

const inChunks = (...texts) =>
  Readable.from(
    texts.map((text) => Buffer.from(text)),
    { objectMode: false },
  );

const documentOf = async (lab) => (await lab.http('/openapi.json', { headers: { authorization: '' } })).body.json();

test('every route under /v1 needs the token', async () => {
  const lab = await ApiLab.idle();
  const routes = routesOf(await documentOf(lab)).filter(([, path]) => path !== '/healthz');
  expect(routes).toHaveLength(33);
  for (const authorization of ['', TOKEN, `Bearer ${TOKEN}x`, `Bearer ${TOKEN.slice(0, -1)}`, `Basic ${TOKEN}`]) {
    for (const [method, path] of [...routes, ['GET', '/%76%31/turns']]) {
      expect(await lab.outcome(path.replace('{id}', 'a'), { method, headers: { authorization } })).toBe(
        '401 unauthorized',
      );
    }
  }
  expect(await lab.outcome('/healthz', { headers: { authorization: '' } })).toBe('200');
  expect(await lab.outcome('/v1/turns', { headers: { authorization: `bearer ${TOKEN}` } })).toBe('200');
});

test('the OpenAPI document fits a real request and its answer', async () => {
  const lab = await ApiLab.idle();
  const { paths, components } = await documentOf(lab);
  const fits = ({ content }, value) =>
    new Validator({ ...content['application/json'].schema, components }, '2020-12').validate(value).valid;
  const { requestBody, responses } = paths['/v1/turns'].post;
  const job = lab.job({ id: lab.taskQueue, priority: 2, labels: { team: 'a' } });
  const answer = await (await lab.http('/v1/turns', { body: JSON.stringify(job) })).body.json();
  expect([job, { ...job, modle: 'm' }].map((value) => fits(requestBody, value))).toEqual([true, false]);
  expect([answer, { ...answer, status: 1 }].map((value) => fits(responses[200], value))).toEqual([true, false]);
  expect(Object.keys(components.schemas.Turn.properties).sort()).toEqual(Object.keys(answer).sort());
  await lab.gateway.abort(job.id);
});

test('every refusal has the one shape, and starts nothing', async () => {
  const lab = await ApiLab.idle({ limits: { bodyBytes: 1000 } });
  const large = JSON.stringify(lab.job({ prompt: 'x'.repeat(1000) }));
  const cases = [
    ['400 invalid', '/v1/turns', { body: '{"prompt":' }],
    ['400 invalid', '/v1/turns', { body: 'null' }],
    ['400 invalid', '/v1/turns', { body: JSON.stringify(lab.job({ modle: 'm' })) }],
    ['400 invalid', '/v1/turns?limit=0'],
    ['400 invalid', '/v1/turns?labels=team'],
    ['400 invalid', '/v1/turns?state=failed'],
    ['400 invalid', '/v1/turns/a%00'],
    ['400 invalid', '/v1/turns', { body: JSON.stringify(lab.job({ taskQueue: 'a\0' })) }],
    ['400 invalid', '/v1/checkup?taskQueue=a%00'],
    ['400 invalid', '/v1/tokens', { body: '{"name":"PAWL_API_TOKEN","roles":["viewer"]}' }],
    ['400 invalid', '/v1/turns/a/steer', { body: '{"text":" "}' }],
    ['400 invalid', '/v1/turns/a/events', { headers: { 'last-event-id': '-1' } }],
    ['400 invalid', '/v1/turns', { headers: { host: 'a b' } }],
    ['404 notFound', '/v1/turns/a/events'],
    ['404 notFound', '/v1/turns/%E0%A4%A'],
    ['404 noRoute', '/v1/threads'],
    ['413 tooLarge', '/v1/turns', { body: large }],
    ['413 tooLarge', '/v1/turns', { body: inChunks(large) }],
    ['415 notJson', '/v1/turns', { body: JSON.stringify(lab.job()), headers: { 'content-type': 'text/plain' } }],
  ];
  for (const [outcome, path, options] of cases)
    expect([path, await lab.outcome(path, options)]).toEqual([path, outcome]);
  expect([await lab.client.list(), lab.complaints]).toEqual([[], []]);
});

test('a body may come in chunks, or start with a BOM', async () => {
  const lab = await ApiLab.idle();
  for (const body of [inChunks('{"olderThan"', ':"1d"}'), '\uFEFF{"olderThan":"1d"}\r\n']) {
    expect(await lab.outcome('/v1/prune', { body })).toBe('200');
  }
});

test('the report is a page with an origin of its own', async () => {
  const lab = await ApiLab.idle();
  const turn = await lab.client.start(lab.job({ prompt: 'Mend <b>this</b>.' }));
  await turn.abort();
  const { headers, body } = await lab.http(`/v1/turns/${turn.id}/report`);
  expect(await body.text()).toContain('Mend &lt;b&gt;this');
  expect(headers).toMatchObject({
    'content-type': expect.stringMatching(/^text\/html/),
    'content-security-policy': expect.stringMatching(/^sandbox/),
    'x-content-type-options': 'nosniff',
  });
});

test('a store that fails is an outage, which is logged', async () => {
  const lab = await ApiLab.idle();
  await lab.gateway.ledger.db.schema.alterTable('turns').renameTo('gone').execute();
  expect(await lab.outcome('/v1/turns')).toBe('503 unavailable');
  expect(lab.complaints).toMatchObject([
    { level: 'error', path: '/v1/turns', error: expect.stringContaining('turns') },
  ]);
  const message = expect.stringMatching(/^The server could not use its store or Temporal \(\w+\)\. Its log/);
  await expect(lab.client.list()).rejects.toMatchObject({ name: 'Error', message });
});

test('without a token, only this machine and origin are served', async () => {
  const lab = await ApiLab.idle({ token: undefined });
  const outcome = (headers) => lab.outcome('/v1/turns', { headers: { authorization: '', ...headers } });
  for (const headers of [{}, { origin: lab.server.url }, { host: 'localhost:1' }])
    expect(await outcome(headers)).toBe('200');
  for (const headers of [
    { host: 'localhost.example.com' },
    { host: 'example.com', origin: 'http://example.com' },
    { origin: 'http://127.0.0.1:1' },
    { origin: 'null' },
    { 'sec-fetch-site': 'cross-site' },
  ]) {
    expect(await outcome(headers)).toBe('403 forbidden');
  }
  await expect(lab.serve({ token: undefined, host: '0.0.0.0' })).rejects.toThrow(/PAWL_API_TOKEN/);
});
