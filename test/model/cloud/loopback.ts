import { createHash, createHmac } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { EventStreamCodec } from '@smithy/core/event-streams';
import { afterTest } from '../../support/scratch.ts';

export const AWS_KEYS = {
  AWS_ACCESS_KEY_ID: 'AKIAMADEUP',
  AWS_SECRET_ACCESS_KEY: 'made-up-secret-key',
  AWS_SESSION_TOKEN: 'made-up-session-token',
};

/** A server on loopback. Each answer is `{ status, headers, body }` or gives one, and the last repeats. */
export async function serve(...answers) {
  const requests = [];
  const respond = async (incoming, response) => {
    const request = {
      method: incoming.method,
      url: incoming.url,
      headers: incoming.headers,
      body: await text(incoming),
    };
    const answer = answers[requests.push(request) - 1] ?? answers.at(-1);
    const { status = 200, headers, body } = typeof answer === 'function' ? answer(request, requests.length) : answer;
    response.writeHead(status, headers).end(body);
  };
  const server = createServer((incoming, response) => void respond(incoming, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests, server };
}

export const json = (status, body, headers = {}) => ({
  status,
  headers: { 'content-type': 'application/json', ...headers },
  body: JSON.stringify(body),
});

/** Variables that keep the vendors' libraries from the machine's own files and from every address but loopback. */
export const isolated = ({ root }) => ({
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_CONFIG_FILE: `${root}/aws-config`,
  AWS_SHARED_CREDENTIALS_FILE: `${root}/aws-credentials`,
  AWS_ENDPOINT_URL: 'http://127.0.0.1:1',
  METADATA_SERVER_DETECTION: 'none',
  GCE_METADATA_HOST: '127.0.0.1:1',
  CLOUDSDK_CONFIG: `${root}/gcloud`,
});

export const webIdentity = (stsUrl) => (scratch) => ({
  AWS_ROLE_ARN: 'arn:aws:iam::123456789012:role/pawl',
  AWS_WEB_IDENTITY_TOKEN_FILE: scratch.write('../subject', 'made-up-subject'),
  AWS_ENDPOINT_URL: stsUrl,
});

export const assumedRole = {
  body: `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
    <AccessKeyId>ASIAROLE</AccessKeyId><SecretAccessKey>made-up-role-secret</SecretAccessKey>
    <SessionToken>made-up-role-token</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
  </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
};

/** Writes credentials for workload identity federation, the one kind whose file names its token service. */
export function googleCredentials(scratch, tokenUrl) {
  const account = {
    type: 'external_account',
    audience: 'made-up-audience',
    subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
    token_url: tokenUrl,
    credential_source: { file: scratch.write('../subject', 'made-up-subject') },
  };
  return { GOOGLE_APPLICATION_CREDENTIALS: scratch.write('../google.json', JSON.stringify(account)) };
}

export const googleToken = (_, count) => json(200, { access_token: `made-up-token-${count}`, expires_in: 3600 });

/** The events of a message with one block. */
export const eventsOf = (block = { type: 'text', text: 'done' }) => [
  { type: 'message_start', message: { role: 'assistant', content: [], usage: { input_tokens: 11 } } },
  { type: 'content_block_start', index: 0, content_block: block },
  { type: 'content_block_stop', index: 0 },
  { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage: { output_tokens: 3 } },
  { type: 'message_stop' },
];

export const serverSent = (events) => ({
  headers: { 'content-type': 'text/event-stream' },
  body: events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(''),
});

const codec = new EventStreamCodec(String, (value) => Buffer.from(value));

function encode(headers, payload) {
  const typed = Object.entries(headers).map(([name, value]) => [name, { type: 'string', value }]);
  return codec.encode({ headers: Object.fromEntries(typed), body: Buffer.from(JSON.stringify(payload)) });
}

/** Bedrock's stream of these events, and then the exception, if there is one. */
export function eventStream(events, exception, message) {
  const chunk = { ':message-type': 'event', ':event-type': 'chunk', ':content-type': 'application/json' };
  const frames = events.map((event) => encode(chunk, { bytes: Buffer.from(JSON.stringify(event)).toString('base64') }));
  if (exception) frames.push(encode({ ':message-type': 'exception', ':exception-type': exception }, { message }));
  return { headers: { 'content-type': 'application/vnd.amazon.eventstream' }, body: Buffer.concat(frames) };
}

/** Checks Signature Version 4 from the bytes that arrived, without AWS's library. Returns whose it is, and for where. */
export function verifiedScope({ method, url, headers, body }, secret = AWS_KEYS.AWS_SECRET_ACCESS_KEY) {
  const [, keyId, scope, names, signature] = /Credential=(\w+)\/(.*), SignedHeaders=(.*), Signature=(.*)/.exec(
    headers.authorization,
  );
  const hash = (value) => createHash('sha256').update(value).digest('hex');
  const signed = names.split(';').map((name) => `${name}:${headers[name]}\n`);
  const path = url.split('/').map(encodeURIComponent).join('/');
  const canonical = [method, path, '', signed.join(''), names, hash(body)].join('\n');
  const toSign = ['AWS4-HMAC-SHA256', headers['x-amz-date'], scope, hash(canonical)].join('\n');
  const hmac = (key, value) => createHmac('sha256', key).update(value).digest();
  const isValid = [...scope.split('/'), toSign].reduce(hmac, `AWS4${secret}`).toString('hex') === signature;
  return isValid && names.includes('host') ? `${keyId} ${scope.slice(9)}` : 'a wrong signature';
}
