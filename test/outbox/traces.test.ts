import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http2';
import { Client } from '@temporalio/client';
import { defaultPayloadConverter } from '@temporalio/common';
import { callTool, exec, fault, reply, say } from '../../testing/index.ts';
import { PushLab } from '../delivery/pushing.ts';
import { done, reset } from '../fleet/fleet.ts';
import { Shell } from '../support/cli.ts';
import { afterTest, until } from '../support/scratch.ts';
import { emptied, makeDue, outboxLab, rowsOf, startReceiver } from './receiver.ts';

const CALLER = { traceId: '0af7651916cd43dd8448eb211c80319c', parentSpanId: 'b7ad6b7169203331' };
const traceparent = (flags = '01') => `00-${CALLER.traceId}-${CALLER.parentSpanId}-${flags}`;

const exportingTo = ({ url }) => ({ OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' });
const spansIn = ({ body }) => JSON.parse(body).resourceSpans[0].scopeSpans[0].spans;
const attributesOf = (span) =>
  Object.fromEntries(span.attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

function outline(spans, parentId, indent = '') {
  return spans
    .filter(({ parentSpanId }) => parentSpanId === parentId)
    .flatMap(({ name, spanId }) => [indent + name, ...outline(spans, spanId, `${indent}  `)]);
}

test("a turn on two workers continues its caller's trace, with its sub-agent and none of its text, once despite a reset", async () => {
  const collector = await startReceiver();
  const script = [
    reply(callTool('c1', 'spawn_agent', { message: 'private task' })),
    reply(exec('k1', 'echo private; exit 3')),
    reply(say('private answer')),
    fault.status(500, 'private outage'),
    fault.status(400, 'private refusal'),
  ];
  const env = {
    ...exportingTo(collector),
    TRACEPARENT: traceparent(),
    OTEL_EXPORTER_OTLP_HEADERS: 'authorization=Bearer%20abc+def/123==',
  };
  const lab = await outboxLab(script, { env });
  for (const host of ['a', 'b']) await lab.startWorker({ host });
  const turn = await lab.run({ prompt: 'A private prompt, with abc+def/123==.' });
  await turn.workflow.result().catch(() => {});
  await reset(lab, turn);
  await turn.workflow.result().catch(() => {});
  await emptied(lab);

  expect(collector.requests).toMatchObject([{ url: '/v1/traces', headers: { authorization: 'Bearer abc+def/123==' } }]);
  expect(lab.requests[0].text).toContain('with [redacted].');
  const spans = spansIn(collector.requests[0]);
  expect(outline(spans, CALLER.parentSpanId)).toEqual([
    'invoke_agent pawl',
    '  chat scripted',
    '  execute_tool spawn_agent',
    '    invoke_agent pawl',
    '      chat scripted',
    '      execute_tool exec_command',
    '      chat scripted',
  ]);
  expect(spans.map(({ traceId }) => traceId)).toEqual(Array(7).fill(CALLER.traceId));
  expect(spans.at(-1)).toMatchObject({ status: { code: 2 }, events: [{ name: 'StreamError' }] });
  expect(attributesOf(spans.at(-1))).toMatchObject({
    'pawl.turn.id': turn.id,
    'error.type': turn.last.error.code,
    'gen_ai.usage.input_tokens': turn.last.usage.inputTokens,
  });
  expect(spans.map(attributesOf)).toContainEqual(
    expect.objectContaining({ 'gen_ai.tool.call.id': 'k1', 'process.exit.code': 3 }),
  );
  expect(String(collector.requests[0].body)).not.toContain('private');
});

test('an export that failed is repeated with the same spans, and a late delivery joins its trace', async () => {
  const collector = await startReceiver((count) => (count === 1 ? 500 : 200));
  const lab = await PushLab.with();
  await lab.worker.drain({ graceMs: 0 });
  Object.assign(lab.env, exportingTo(collector));
  await lab.startWorker();
  const { id } = await lab.pushed('echo x > made');
  await until('a failure', async () => (await rowsOf(lab))[0]?.error);
  await makeDue(lab);
  await emptied(lab);
  await lab.deliver(id, { branch: 'other' });
  await emptied(lab);

  const [failed, spans, late, ...more] = collector.requests.map(spansIn);
  expect([failed, more]).toEqual([spans, []]);
  expect(outline(spans)).toEqual([
    'invoke_agent pawl',
    '  chat scripted',
    '  execute_tool exec_command',
    '  chat scripted',
    '  deliver',
  ]);
  expect(late).toMatchObject([{ name: 'deliver', traceId: spans[0].traceId, parentSpanId: spans.at(-1).spanId }]);
  expect(spans.map(({ spanId }) => spanId)).not.toContain(late[0].spanId);
});

test("a plain Temporal client's trace is continued, unless it is not sampled", async () => {
  const collector = await startReceiver();
  const lab = await outboxLab(() => done, { env: exportingTo(collector) });
  await lab.startWorker();
  for (const flags of ['00', '01']) {
    const headers = { '_tracer-data': defaultPayloadConverter.toPayload({ traceparent: traceparent(flags) }) };
    const interceptors = { workflow: [{ startWithDetails: (input, next) => next({ ...input, headers }) }] };
    const args = [{ prompt: 'Go.', workspace: { path: lab.workspace } }];
    const { workflow } = new Client({ connection: lab.temporal.connection, interceptors });
    await workflow.execute('turn', { workflowId: randomUUID(), taskQueue: lab.taskQueue, args });
  }
  await emptied(lab);
  expect(collector.requests.map((request) => spansIn(request).at(-1))).toMatchObject([CALLER]);
});

/** Runs a local turn, and gives the packages of OpenTelemetry that its process had loaded at the end. */
async function packagesLoaded(env) {
  const shell = await outboxLab([done], { Kind: Shell, env });
  const probe = shell.write(
    '../probe.cjs',
    `process.on('exit', () => require('fs').appendFileSync(__dirname + '/loaded', Object.keys(require.cache).join('\\n')));`,
  );
  await shell.pawl(['run', 'Go.'], { NODE_OPTIONS: `--require ${probe}` }).exit(0);
  expect(shell.read('../loaded')).toContain('@temporalio/worker');
  return shell.read('../loaded').match(/@opentelemetry\/[\w-]+/g) ?? [];
}

test('a command loads nothing of OpenTelemetry without a collector', async () => {
  expect(await packagesLoaded({})).toEqual([]);
});

test('a command exports protobuf by default, under the standard variables', async () => {
  const collector = await startReceiver();
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: `${collector.url}/`, OTEL_SERVICE_NAME: 'night-shift' };
  expect(await packagesLoaded(env)).toContain('@opentelemetry/exporter-trace-otlp-proto');
  expect(collector.requests).toMatchObject([
    { url: '/v1/traces', headers: { 'content-type': 'application/x-protobuf' } },
  ]);
  expect(String(collector.requests[0].body)).toMatch(/night-shift[^]*invoke_agent pawl/);
});

test('a command exports over gRPC', async () => {
  const calls = [];
  const server = createServer((request, response) => {
    void request.toArray().then((chunks) => {
      calls.push([request.url, request.headers['x-tenant'], Buffer.concat(chunks).includes('invoke_agent pawl')]);
      response.addTrailers({ 'grpc-status': '0' });
      response.writeHead(200, { 'content-type': 'application/grpc' }).end(Buffer.alloc(5));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => void server.close());
  await packagesLoaded({
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
    OTEL_EXPORTER_OTLP_HEADERS: 'x-tenant=red',
  });
  expect(calls).toEqual([['/opentelemetry.proto.collector.trace.v1.TraceService/Export', 'red', true]]);
});
