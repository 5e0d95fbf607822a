import { classify } from '../../model/errors.ts';

const url = 'http://127.0.0.1/v1/responses';
const http = (status, body = '', headers = {}) =>
  classify({ type: 'status', status, headers, body: typeof body === 'string' ? body : JSON.stringify(body) }, { url });
const inStream = (body, headers) => classify({ type: 'reported', body }, { url, headers });

test.each([
  [{ type: 'connect', cause: 'ECONNREFUSED' }, 'ConnectionFailed'],
  [{ type: 'noHeaders', waitedMs: 1 }, 'RequestTimeout'],
  [{ type: 'idle', waitedMs: 1 }, 'Stream'],
  [{ type: 'unreadable', problem: 'junk' }, 'Stream'],
  [{ type: 'reset', cause: 'ECONNRESET' }, 'ResponseStreamFailed'],
])('%j is %s', (error, kind) => expect(classify(error, { url }).kind).toBe(kind));

test.each([
  ['InvalidRequest', [400, 404, 413, 422]],
  ['Unauthorized', [401, 403]],
  ['QuotaExceeded', [402]],
  ['InternalServerError', [500]],
  ['UnexpectedStatus', [301, 408, 409, 418, 429, 502, 503, 504, 529]],
])('%s comes from a plain %j', (kind, statuses) => {
  expect(statuses.map((status) => http(status).kind)).toEqual(statuses.map(() => kind));
});

test.each([
  ['context_length_exceeded', 'ContextWindowExceeded'],
  ['server_is_overloaded', 'ServerOverloaded'],
  ['slow_down', 'ServerOverloaded'],
  ['overloaded_error', 'UnexpectedStatus'],
  ['usage_limit_reached', 'UsageLimitReached'],
  ['usage_not_included', 'UsageNotIncluded'],
  ['insufficient_quota', 'QuotaExceeded'],
  ['billing_hard_limit_reached', 'QuotaExceeded'],
  ['credit_balance_exhausted', 'QuotaExceeded'],
  ['enforced_spend_limit_reached', 'QuotaExceeded'],
  ['cyber_policy', 'CyberPolicy'],
  ['misalignment_policy_violation', 'MisalignmentPolicyViolation'],
  ['content_policy_violation', 'ContentPolicy'],
  ['bio_policy', 'ContentPolicy'],
  ['invalid_prompt', 'InvalidRequest'],
  ['invalid_encrypted_content', 'InvalidRequest'],
  ['invalid_image_format', 'InvalidImageRequest'],
])('the code %s is %s, whatever the status and wherever it comes', (code, kind) => {
  const errors = [400, 429, 503].map((status) => http(status, { error: { code } }));
  errors.push(http(500, [{ error: { type: code } }]), inStream({ type: 'error', code }), inStream({ error: { code } }));
  expect(errors.map((error) => error.kind)).toEqual(errors.map(() => kind));
});

test.each([
  ['rate_limit_exceeded', 'Stream'],
  ['never_seen_before', 'Stream'],
  [429, 'Stream'],
  [502, 'Stream'],
  [402, 'QuotaExceeded'],
])('in a stream, the code %s is %s', (code, kind) => expect(inStream({ error: { code } }).kind).toBe(kind));

test.each([
  'Your input exceeds the context window',
  'The maximum context length is 8192',
  'prompt is too long: 9 > 8',
  'it exceeds the available context size',
  'Range of input length should be [1, 129024]',
  'prompt token count of 140000 exceeds the limit of 128000',
  'Prompt exceeds max length',
  'the count exceeds the maximum number of tokens',
])('"%s" is an overflow, unless it is a rate limit', (message) => {
  expect(http(400, { error: { message } }).kind).toBe('ContextWindowExceeded');
  expect(http(429, { error: { message } }).kind).toBe('UnexpectedStatus');
  expect(inStream({ code: 'rate_limit_exceeded', message }).kind).toBe('Stream');
});

test('an error keeps what support will ask for, and the text of a page', () => {
  const page = `<html><style>p{}</style><h1>Bad gateway</h1>${'<br>'.repeat(5000)}`;
  const { details, message } = http(502, page, { 'x-request-id': 'req_1', 'cf-ray': 'ray' });
  expect(details).toEqual({ url, httpStatus: 502, requestId: 'req_1', cfRay: 'ray', body: page.slice(0, 500) });
  expect(message).toMatch(/502: Bad gateway$/);
});

test('a usage limit keeps its reset time and the rate-limit headers', () => {
  const rateLimits = { 'x-ratelimit-remaining-tokens': '0', 'x-codex-primary-used-percent': '100' };
  const headers = { ...rateLimits, 'set-cookie': 'a=b' };
  const body = { error: { type: 'usage_limit_reached', resets_at: 2_000_000_000 } };
  for (const { details } of [http(429, body, headers), inStream(body, headers)]) {
    expect([details.retryAt, details.rateLimits]).toEqual(['2033-05-18T03:33:20.000Z', rateLimits]);
  }
  expect(http(429, { error: { ...body.error, resets_at: 1e99 } }).details.retryAt).toBeUndefined();
});

test.each([
  [{ 'retry-after-ms': '750', 'retry-after': '9' }, 'try again in 5s', 750],
  [{ 'retry-after': '2' }, 'try again in 5s', 2000],
  [{ 'retry-after': 'Wed, 21 Oct 2015 07:28:00 GMT' }, '', 0],
  [{ 'retry-after': 'soon' }, 'Try again in 1.2s.', 1200],
  [{}, 'try again in 6m30s', 390_000],
  [{}, 'try again in 28ms', 28],
  [{}, 'retry after 20 seconds', 20_000],
  [{ 'retry-after': '-1' }, 'try again in a while', undefined],
  [{ 'retry-after': '' }, '', undefined],
])('%j with "%s" asks for %s ms', (headers, message, delayMs) => {
  expect(http(429, { error: { message } }, headers).delayMs).toBe(delayMs);
});

test('a date asks for the time that is left until it', () => {
  const due = Date.UTC(2100, 0);
  const most = due - Date.now();
  const { delayMs } = http(503, '', { 'retry-after': new Date(due).toUTCString() });
  expect(delayMs).toBeLessThanOrEqual(most);
  expect(delayMs).toBeGreaterThanOrEqual(due - Date.now());
});
