import { AnthropicBedrock } from '@anthropic-ai/bedrock-sdk';
import { AnthropicVertex } from '@anthropic-ai/vertex-sdk';
import { traitsOfModel } from '../../../model/catalog.ts';
import { ModelClient } from '../../../model/client.ts';
import { judgeFailure } from '../../../model/retry.ts';
import { Secrets } from '../../../protocol/secrets.ts';
import { loadSetup } from '../../../workers/config.ts';
import { afterTest, Scratch } from '../../support/scratch.ts';
import {
  assumedRole,
  AWS_KEYS,
  webIdentity,
  eventsOf,
  eventStream,
  googleCredentials,
  googleToken,
  isolated,
  json,
  serve,
  serverSent,
  verifiedScope,
} from './loopback.ts';

const parameters = { type: 'object', properties: { cmd: { type: 'string' } } };
const prompt = {
  instructions: 'Work.',
  tools: [{ name: 'run', description: 'Runs.', parameters }],
  cacheKey: 'thread',
  items: [{ type: 'user', text: 'Grüße' }],
};

const cache_control = { type: 'ephemeral' };
/** The same prompt, as a user of the SDKs writes it. */
const params = {
  stream: true,
  max_tokens: 32_000,
  system: [{ type: 'text', text: 'Work.', cache_control }],
  tools: [{ name: 'run', description: 'Runs.', input_schema: parameters }],
  messages: [{ role: 'user', content: [{ type: 'text', text: 'Grüße', cache_control }] }],
};

/** The vendors' libraries read the process's own variables, so these replace them for one test. */
async function start(name, variablesOf, config = {}) {
  const scratch = await Scratch.create();
  const before = process.env;
  const env = (process.env = { ...scratch.env, ...isolated(scratch), ...variablesOf(scratch) });
  afterTest(() => void (process.env = before));
  const secrets = new Secrets();
  const { providers } = await loadSetup({ env, secrets, config });
  const client = new ModelClient(providers, secrets, env);
  afterTest(() => client.close());
  const provider = providers.get(name);
  const fields = { provider, transport: 'http', turnId: 'turn', signal: new AbortController().signal, onText() {} };
  const ask = (model = 'claude') => client.ask({ ...fields, prompt: { ...prompt, model } });
  return { ask, scratch, secrets, credential: () => providers.credentials.of(provider) };
}

const onBedrock = ({ url }, variablesOf = () => AWS_KEYS, config = {}) =>
  start(
    'bedrock',
    (scratch) => ({ ANTHROPIC_BEDROCK_BASE_URL: url, AWS_REGION: 'eu-west-1', ...variablesOf(scratch) }),
    config,
  );

const onVertex = ({ url }, tokens, variables = {}) =>
  start('vertex', (scratch) => ({
    ANTHROPIC_VERTEX_BASE_URL: `${url}/v1`,
    ANTHROPIC_VERTEX_PROJECT_ID: 'acme',
    CLOUD_ML_REGION: 'us-east5',
    ...googleCredentials(scratch, tokens.url),
    ...variables,
  }));

/** The SDKs default to a newer version of the API than pawl's wire speaks. */
async function askSdk(Sdk, version, model) {
  const sdk = new Sdk({ maxRetries: 0, defaultHeaders: { 'anthropic-version': version } });
  const events = [];
  for await (const event of await sdk.messages.create({ ...params, model })) events.push(event);
  return events;
}

const OF_THE_CLIENT =
  /^(x-stainless-.*|user-agent|accept-(encoding|language)|sec-fetch-mode|authorization|x-amz-(date|content-sha256))$/;

const comparable = ({ method, url, headers, body }) => ({
  method,
  url,
  headers: Object.fromEntries(Object.entries(headers).filter(([name]) => !OF_THE_CLIENT.test(name))),
  body: JSON.parse(body),
});

const done = {
  type: 'completed',
  items: [{ text: 'done' }],
  completion: { usage: { inputTokens: 11, outputTokens: 3 } },
};
const failureOf = (promise) =>
  promise.then(
    () => 'no failure',
    ({ error }) => `${error.kind}: ${error.message}`,
  );
const awsError = (status, name, message) =>
  json(status, { message }, { 'x-amzn-errortype': `${name}:http://internal.amazon.com/`, 'x-amzn-requestid': 'r-1' });

describe('Bedrock', () => {
  test.each([
    'us.anthropic.claude-haiku-4-5-20251001-v1:0',
    'arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1b2',
  ])("a request for %s is the one that Anthropic's SDK sends", async (model) => {
    const cloud = await serve(eventStream(eventsOf()));
    expect(await (await onBedrock(cloud)).ask(model)).toMatchObject(done);
    expect(await askSdk(AnthropicBedrock, 'bedrock-2023-05-31', model)).toEqual(eventsOf());
    const [ours, theirs] = cloud.requests.map(comparable);
    expect(ours).toEqual(theirs);
    expect(cloud.requests.map((request) => verifiedScope(request))).toEqual(
      Array(2).fill('AKIAMADEUP eu-west-1/bedrock/aws4_request'),
    );
  });

  test('an API key takes the place of a signature', async () => {
    const cloud = await serve(eventStream(eventsOf()));
    await (await onBedrock(cloud, () => ({ AWS_BEARER_TOKEN_BEDROCK: 'made-up-api-key' }))).ask();
    await askSdk(AnthropicBedrock, 'bedrock-2023-05-31', 'claude');
    expect(cloud.requests.map(({ headers }) => headers.authorization)).toEqual(Array(2).fill('Bearer made-up-api-key'));
  });

  test.each([
    [429, 'ThrottlingException', 'Too many tokens, please wait before trying again.', 'RetryLimit', /later/],
    [400, 'ServiceQuotaExceededException', 'Your request exceeds the service quota.', 'UnexpectedStatus', /later/],
    [400, 'ValidationException', 'Input is too long for requested model.', 'ContextWindowExceeded', /window/],
    [400, 'ValidationException', 'The provided model identifier is invalid.', 'InvalidRequest', /inference profile/],
    [403, 'ExpiredTokenException', 'The security token is expired', 'Unauthorized', /aws sso login/],
    [403, 'AccessDeniedException', 'Not authorized', 'Unauthorized', /bedrock:InvokeModelWithResponseStream/],
    [
      403,
      'InvalidSignatureException',
      `token:${AWS_KEYS.AWS_SESSION_TOKEN}`,
      'Unauthorized',
      /token:\[redacted].*clock/,
    ],
    [500, 'InternalServerException', 'Oops', 'InternalServerError', /later/],
  ])('%d %s: %s', async (status, name, message, kind, advice) => {
    const cloud = await serve(awsError(status, name, message));
    const { error } = judgeFailure((await (await onBedrock(cloud)).ask()).error, 1, 0);
    expect(error).toMatchObject({ kind, requestId: 'r-1', message: expect.stringMatching(advice) });
    expect(cloud.requests).toHaveLength(1);
  });

  const begun = eventsOf().slice(0, 3);
  const { headers, body } = eventStream(eventsOf());
  test.each([
    ['throttling', eventStream(begun, 'throttlingException', 'Too many requests'), 'Stream'],
    ['a fault of the model', eventStream(begun, 'modelStreamErrorException', 'Oops'), 'Stream'],
    ['an internal error', eventStream(begun, 'internalServerException', 'Oops'), 'InternalServerError'],
    ['an overflow', eventStream(begun, 'validationException', 'Input is too long'), 'ContextWindowExceeded'],
    ['a refusal', eventStream(begun, 'validationException', 'Malformed input'), 'InvalidRequest'],
    ['no terminal event', eventStream(begun), 'Stream'],
    ['a wrong checksum', { headers, body: Buffer.concat([body.subarray(0, -4), Buffer.alloc(4)]) }, 'Stream'],
    ['half a frame', { headers, body: body.subarray(0, -9) }, 'ResponseStreamFailed'],
  ])('a stream that ends with %s keeps its whole items', async (_, answer, kind) => {
    const reply = await (await onBedrock(await serve(answer))).ask();
    expect(reply).toMatchObject({
      type: 'failed',
      error: { kind },
      items: [{ text: 'done' }],
      usage: { inputTokens: 11 },
    });
  });

  test('a profile gives the region, and its keys are read again once they are refused', async () => {
    const cloud = await serve(
      eventStream(eventsOf()),
      awsError(403, 'ExpiredTokenException', 'Expired'),
      eventStream(eventsOf()),
    );
    const config = { providers: { work: { cloud: 'bedrock', profile: 'work', base_url: cloud.url } } };
    const { ask, scratch, credential } = await start('work', () => ({}), config);
    const signIn = (id) =>
      scratch.write('../aws-credentials', `[work]\naws_access_key_id=${id}\naws_secret_access_key=secret-of-${id}`);
    scratch.write('../aws-config', '[profile work]\nregion=ap-south-1');
    signIn('OLD');
    await ask();
    signIn('NEW');
    expect(await ask()).toMatchObject(done);
    expect(verifiedScope(cloud.requests[2], 'secret-of-NEW')).toBe('NEW ap-south-1/bedrock/aws4_request');
    expect((await credential()).cloud.baseUrl).toBe('https://bedrock-runtime.ap-south-1.amazonaws.com');
  });

  test('a role is assumed once, and a fault of STS is left to the budget of retries', async () => {
    const sts = await serve({ status: 503 }, assumedRole);
    const cloud = await serve(eventStream(eventsOf()));
    const { ask, secrets } = await onBedrock(cloud, webIdentity(sts.url));
    expect([await ask(), await ask(), await ask()]).toMatchObject([
      { error: { kind: 'ConnectionFailed' } },
      done,
      done,
    ]);
    expect(sts.requests).toHaveLength(2);
    expect(verifiedScope(cloud.requests[0], 'made-up-role-secret')).toMatch(/^ASIAROLE /);
    expect(secrets.redact('made-up-role-secret made-up-role-token')).toBe('[redacted] [redacted]');
  });

  test.each([
    ['no credentials', {}, {}, /^RefreshTokenFailed: .*aws sso login/],
    ['no region', { ...AWS_KEYS, AWS_REGION: '' }, {}, /^EnvVar: .*export AWS_REGION/],
    ['a host for a region', { ...AWS_KEYS, AWS_REGION: 'a.b/' }, {}, /^EnvVar: .*not the name of a region/],
    ['a key that commands get', AWS_KEYS, { sandbox: { pass_env: ['AWS_SESSION_TOKEN'] } }, /^EnvVar: .*pass_env/],
  ])('with %s nothing is sent', async (_, variables, config, expected) => {
    const cloud = await serve({});
    expect(await failureOf((await onBedrock(cloud, () => variables, config)).ask())).toMatch(expected);
    expect(cloud.requests).toEqual([]);
  });

  test('HTTPS_PROXY carries the calls for credentials, in both clouds', async () => {
    const proxy = await serve({});
    const tunnels = [];
    proxy.server.on('connect', ({ url }, socket) => {
      tunnels.push(url);
      socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n');
    });
    // This address is the machine's own, but is not one of the names of loopback, which no proxy gets.
    const service = proxy.url.replace('http://127.0.0.1', 'https://0.0.0.0');
    const variables = { HTTPS_PROXY: proxy.url };
    const aws = await (await onBedrock(proxy, (scratch) => ({ ...webIdentity(service)(scratch), ...variables }))).ask();
    const google = await (await onVertex(proxy, { url: service }, variables)).ask();
    expect([aws.error.kind, google.error.kind]).toEqual(Array(2).fill('ConnectionFailed'));
    expect(tunnels).toEqual(Array(2).fill(new URL(service).host));
  });
});

describe('Vertex', () => {
  const googleError = (code, status, message) => json(code, [{ error: { code, status, message } }]);

  test("a request is the one that Anthropic's SDK sends", async () => {
    const model = 'claude-haiku-4-5@20251001';
    const cloud = await serve(serverSent(eventsOf()));
    const { ask } = await onVertex(cloud, await serve(googleToken), {
      GOOGLE_CLOUD_PROJECT: 'acme',
      GOOGLE_CLOUD_QUOTA_PROJECT: 'payer',
    });
    expect(await ask(model)).toMatchObject(done);
    expect(await askSdk(AnthropicVertex, 'vertex-2023-10-16', model)).toEqual(eventsOf());
    const [ours, theirs] = cloud.requests.map(comparable);
    expect(ours).toEqual(theirs);
    expect(cloud.requests.map(({ headers }) => headers.authorization)).toEqual([
      'Bearer made-up-token-1',
      'Bearer made-up-token-2',
    ]);
  });

  test.each(['global', 'us', 'eu', 'europe-west1'])("the region %s has the SDK's host", async (region) => {
    const variables = { CLOUD_ML_REGION: region, GOOGLE_CLOUD_PROJECT: 'acme' };
    const { credential } = await onVertex(await serve({}), await serve(googleToken), variables);
    const { baseURL } = new AnthropicVertex({ baseURL: null, authClient: {} });
    expect((await credential()).cloud.baseUrl).toBe(baseURL);
  });

  test.each([
    [429, 'RESOURCE_EXHAUSTED', 'Quota exceeded for input_tokens_per_minute_per_base_model', 'RetryLimit', /later/, 1],
    [413, 'INVALID_ARGUMENT', 'Prompt is too long', 'ContextWindowExceeded', /window/, 1],
    [404, 'NOT_FOUND', 'Publisher Model was not found', 'InvalidRequest', /in this region/, 1],
    [401, 'UNAUTHENTICATED', 'Bad made-up-token-2', 'Unauthorized', /Bad \[redacted].*gcloud auth/, 2],
    [403, 'PERMISSION_DENIED', 'Permission denied', 'Unauthorized', /aiplatform\.user/, 2],
  ])('%d %s: %s', async (code, status, message, kind, advice, requests) => {
    const cloud = await serve(googleError(code, status, message));
    const { error } = judgeFailure((await (await onVertex(cloud, await serve(googleToken))).ask()).error, 1, 0);
    expect(error).toMatchObject({ kind, message: expect.stringMatching(advice) });
    expect(cloud.requests).toHaveLength(requests);
  });

  test('a token is kept, and a fault of its service is left to the budget of retries', async () => {
    const tokens = await serve(json(503, { error: 'unavailable' }), googleToken);
    const { ask } = await onVertex(await serve(serverSent(eventsOf())), tokens);
    expect([await ask(), await ask(), await ask()]).toMatchObject([
      { error: { kind: 'ConnectionFailed' } },
      done,
      done,
    ]);
    expect(tokens.requests).toHaveLength(2);
  });

  test.each([
    ['a refused sign-in', {}, /^RefreshTokenFailed: .*invalid_grant.*gcloud auth/],
    ['no credentials', { GOOGLE_APPLICATION_CREDENTIALS: '' }, /^RefreshTokenFailed: .*gcloud auth/],
    ['no region', { CLOUD_ML_REGION: '' }, /^EnvVar: .*export CLOUD_ML_REGION/],
  ])('with %s nothing is sent', async (_, variables, expected) => {
    const cloud = await serve({});
    const { ask } = await onVertex(cloud, await serve(json(400, { error: 'invalid_grant' })), variables);
    expect(await failureOf(ask())).toMatch(expected);
    expect(cloud.requests).toEqual([]);
  });

  test('a broken file of credentials is not quoted', async () => {
    const { ask, scratch } = await onVertex(await serve({}), await serve(googleToken));
    scratch.write('../google.json', '{"private_key": hunter2}');
    const message = await failureOf(ask());
    expect([message.startsWith('RefreshTokenFailed'), message.includes('hunter2')]).toEqual([true, false]);
  });
});

test.each([
  [{ cloud: 'bedrock', api: 'chat' }, 'api'],
  [{ cloud: 'vertex', api_key_env: 'KEY' }, 'cloud'],
  [{ cloud: 'bedrock', project: 'acme' }, 'project'],
  [{ cloud: 'vertex', profile: 'work' }, 'profile'],
  [{ base_url: 'http://127.0.0.1:1', region: 'us' }, 'region'],
])('the table %j is refused', async (table, key) => {
  const setup = loadSetup({ env: {}, secrets: new Secrets(), config: { providers: { mine: table } } });
  await expect(setup).rejects.toThrow(`providers.mine.${key}: `);
});

test.each([
  ['global.anthropic.claude-sonnet-5-6', 'claude-sonnet-5-6'],
  ['us.anthropic.claude-opus-5-v1:0', 'claude-opus-5'],
  ['eu.anthropic.claude-opus-4-6-v1', 'claude-opus-4-6'],
  ['anthropic.claude-opus-4-20250514-v1:0', 'claude-opus-4'],
  ['arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-haiku-4-5-20251001-v1:0', 'claude-haiku-4-5'],
  ['claude-sonnet-4@20250514', 'claude-sonnet-4'],
  ['claude-opus-4-1@20250805', 'claude-opus-4-1'],
])('%s is known as %s', (id, name) => {
  expect(traitsOfModel({}, id)).toEqual({ ...traitsOfModel({}, name), family: 'claude' });
});
