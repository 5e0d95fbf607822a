import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { claimMessages, closeTurn, giveUpUnclaimed } from '../../ledger/index.ts';
import { callTool, exec, reply, say } from '../../testing/index.ts';
import { PushLab } from '../delivery/pushing.ts';
import { done, reset } from '../fleet/fleet.ts';
import { ApiLab } from '../server/api.ts';
import { PAWL, Shell } from '../support/cli.ts';
import { printed } from '../support/cluster-shell.ts';
import { afterTest, until } from '../support/scratch.ts';
import { emptied, hook, makeDue, outboxLab, rowsOf, SECRET, startReceiver } from './receiver.ts';

test("two workers send each event once, signed, without a sub-agent's own, and a reset sends nothing again", async () => {
  const receiver = await startReceiver();
  const script = [
    reply(callTool('c1', 'spawn_agent', { message: 'Go.' })),
    reply(exec('k1', 'touch made')),
    done,
    done,
  ];
  const lab = await outboxLab(script, { webhooks: [hook(receiver.url)] });
  for (const host of ['a', 'b']) await lab.startWorker({ host });
  const turn = await lab.begin({ approval: 'always' });
  await receiver.got(1);
  await lab.client.get(turn.id).approve(receiver.events()[0].approvalId);
  await turn.workflow.result();
  await reset(lab, turn);
  await turn.workflow.result();
  await Promise.all([turn.ended, emptied(lab)]);
  expect(receiver.events()).toEqual([...turn.all('ApprovalRequested'), turn.last]);
  expect(new Set(receiver.ids()).size).toBe(2);
});

test('a receiver that hangs delays neither a batch nor another receiver, and a stopping worker hands its sends back', async () => {
  const [stuck, quick] = [await startReceiver(() => undefined), await startReceiver()];
  const events = ['TurnStarted', 'AgentMessage', 'TokenCount', 'TurnDiff', 'TurnComplete', 'BatchComplete'];
  const lab = await outboxLab(() => done, { webhooks: [hook(stuck.url, events), hook(quick.url, events)] });
  await lab.startWorker();
  const tasks = [lab.workspace, lab.outside].map((path) => ({ prompt: 'Go.', workspace: { path } }));
  const batch = await lab.client.startBatch({ tasks });
  await batch.result();
  await Promise.all([quick.got(11), stuck.got(8)]);
  expect(quick.events().filter(({ batchId }) => batchId)).toMatchObject([
    { type: 'BatchComplete', status: 'completed' },
  ]);
  await lab.worker.drain({ graceMs: 0 });
  expect([quick.requests.length, stuck.requests.length]).toEqual([11, 8]);
  expect((await rowsOf(lab)).map(({ attempts }) => attempts)).toEqual(Array(11).fill(0));
});

test('a message is tried ten times in a day, under one id, and is then shown until it is pruned', async () => {
  const receiver = await startReceiver((count) => (count % 2 ? 307 : 500));
  const lab = await outboxLab([done], { Kind: ApiLab, webhooks: [hook(`${receiver.url}/private-path`)] });
  const errors = [];
  const log = { debug() {}, info() {}, warn() {}, error: (fields, message) => errors.push({ ...fields, message }) };
  await lab.startWorker({ log });
  const turn = await lab.run();
  const waits = [];
  for (let attempts = 1; attempts < 10; attempts++) {
    const hasFailed = (row) => row.attempts === attempts && row.error?.endsWith(attempts % 2 ? '307' : '500');
    const row = await until('a failure', async () => (await rowsOf(lab)).find(hasFailed));
    expect(JSON.stringify(row)).not.toContain('private-path');
    waits.push(row.due_at - Date.now());
    await makeDue(lab);
  }
  await until('the log', () => errors.length);
  expect(waits[0]).toBeLessThan(9000);
  expect(waits.reduce((sum, wait) => sum + wait)).toBeGreaterThan(86_400_000);
  const [id] = receiver.ids();
  expect(receiver.requests.map(({ url, headers }) => url + headers['webhook-id'])).toEqual(
    Array(10).fill(`/private-path${id}`),
  );

  const { host } = new URL(receiver.url);
  const fields = {
    id,
    type: 'TurnComplete',
    turnId: turn.id,
    batchId: null,
    attempts: 10,
    error: 'the receiver answered 500',
  };
  expect(await lab.remote.givenUp()).toEqual([{ ...fields, host, at: expect.any(String) }]);
  expect(errors).toEqual([{ ...fields, receiver: host, message: 'message given up' }]);
  expect(await lab.worker.metrics()).toContain('pawl_outbox_messages{state="given_up"} 1');
  expect((await lab.remote.checkup(lab.taskQueue)).at(-1)).toMatchObject({
    name: 'webhooks',
    detail: `1 given up, for ${host}`,
  });
  const token = await lab.gateway.tokens.create({ name: 'red', roles: ['admin'], team: 'red' });
  const asTeam = { headers: { authorization: `Bearer ${token}` } };
  expect(await lab.outcome('/v1/webhooks/given-up', asTeam)).toBe('403 forbidden');
  expect(await (await lab.http('/v1/checkup', asTeam)).body.text()).not.toContain(host);

  await lab.remote.prune({ olderThan: '1d' });
  expect(await rowsOf(lab)).toHaveLength(1);
  await lab.remote.prune({ olderThan: '1ms' });
  expect(await rowsOf(lab)).toEqual([]);
});

test("a delivery after its turn's end is sent too", async () => {
  const receiver = await startReceiver();
  const lab = await PushLab.with();
  await lab.worker.drain({ graceMs: 0 });
  lab.env.WEBHOOK_SECRET = SECRET;
  lab.configure({ webhooks: [hook(receiver.url, ['Delivered'])] });
  await lab.startWorker();
  const { id } = await lab.ask('echo x > made', { push: false, branch: undefined });
  await lab.deliver(id, { branch: 'late' });
  await emptied(lab);
  expect(receiver.events()).toMatchObject([{ type: 'Delivered', turnId: id, commit: lab.remote('rev-parse late') }]);
});

/** A client ends a turn while no worker runs, which leaves one message. */
async function leftByClient(receiver) {
  const lab = await outboxLab([], { webhooks: [hook(receiver.url)] });
  await (await lab.startWorker()).drain({ graceMs: 0 });
  const turn = await lab.begin();
  await turn.workflow.terminate();
  await closeTurn(lab.gateway.ledger, turn.id, { type: 'aborted', reason: 'terminated' });
  const [row] = await rowsOf(lab);
  return { lab, row };
}

test("a client's envelope is sent, though its first worker died between the claim and the send", async () => {
  const receiver = await startReceiver();
  const { lab, row } = await leftByClient(receiver);
  const claim = () => claimMessages(lab.gateway.ledger, row.receiver, { limit: 8, leaseMs: 2000 });
  expect((await Promise.all([claim(), claim()])).flat()).toHaveLength(1);
  await lab.startWorker();
  await emptied(lab);
  expect([receiver.ids(), receiver.events()]).toMatchObject([[row.id], [{ type: 'TurnAborted' }]]);
});

test('a worker that is killed just after a send leaves it to another, under the same id', async () => {
  const receiver = await startReceiver((count) => (count > 1 ? 204 : void worker.kill('SIGKILL')));
  const { lab, row } = await leftByClient(receiver);
  const env = { ...lab.env, TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS, PAWL_TASK_QUEUE: lab.taskQueue };
  const worker = spawn(process.execPath, [PAWL, 'worker'], { env, stdio: 'ignore' });
  afterTest(() => worker.kill('SIGKILL'));
  await once(worker, 'exit');
  await lab.startWorker({ host: 'b' });
  expect(receiver.ids()).toEqual([row.id]);
  await makeDue(lab);
  await emptied(lab);
  expect(receiver.ids()).toEqual([row.id, row.id]);
});

test('a message for a receiver that no worker has any more is given up after three days', async () => {
  const { lab, row } = await leftByClient(await startReceiver());
  const { ledger } = lab.gateway;
  expect(await giveUpUnclaimed(ledger, [])).toEqual([]);
  await makeDue(lab, Date.now() - 73 * 3_600_000);
  expect(await giveUpUnclaimed(ledger, [row.receiver])).toEqual([]);
  expect(await giveUpUnclaimed(ledger, [])).toMatchObject([{ id: row.id, attempts: 0 }]);
});

test('a webhook goes through the proxy that the variables name', async () => {
  const receiver = await startReceiver();
  const tunnels = [];
  const proxy = createServer().on('connect', ({ url }, socket) => {
    tunnels.push(url);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(Number(new URL(receiver.url).port), '127.0.0.1'), socket, () => {});
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => void proxy.close());
  const env = { HTTP_PROXY: `http://127.0.0.1:${proxy.address().port}` };
  const lab = await outboxLab([done], { env, webhooks: [hook('http://hooks.invalid:8080')] });
  await lab.startWorker();
  const turn = await lab.run();
  await emptied(lab);
  expect([tunnels, receiver.events()]).toEqual([['hooks.invalid:8080'], [turn.last]]);
});

test('a local command sends before it exits, and the next one sends what a hanging receiver kept it from', async () => {
  const receiver = await startReceiver((count) => (count === 1 ? undefined : 204));
  const shell = await outboxLab(() => done, { Kind: Shell, webhooks: [hook(receiver.url)] });
  const first = await shell.run().exit(0);
  expect(receiver.events()).toEqual([first.last]);
  const second = await shell.run().exit(0);
  expect(receiver.events()).toEqual([first.last, first.last, second.last]);
  expect(receiver.ids()[1]).toBe(receiver.ids()[0]);
});

test.each([
  [{ WEBHOOK_SECRET: '' }, 'WEBHOOK_SECRET is not set'],
  [{ WEBHOOK_SECRET: 'whsec_c2hvcnQ=' }, 'at least 24 bytes'],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: '127.0.0.1:1' }, 'must be an http or https URL'],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: 'http://127.0.0.1:1', OTEL_EXPORTER_OTLP_PROTOCOL: 'udp' }, 'must be one of'],
])('a worker refuses %j', async (env, message) => {
  const lab = await outboxLab([], { env, webhooks: [hook('http://127.0.0.1:1')] });
  await expect(lab.startWorker()).rejects.toThrow(message);
});

test("the chat recipe posts an approval with a link, keeps the model's text as text, and refuses what is not signed", async () => {
  const chat = await startReceiver();
  const shell = await Shell.create();
  const env = { WEBHOOK_SECRET: SECRET, CHAT_URL: chat.url, CONSOLE_URL: 'https://pawl.example.com/', PORT: '0' };
  const program = fileURLToPath(new URL('../../examples/approvals-to-chat.js', import.meta.url));
  const [url] = /http\S+/.exec((await printed(shell.spawn(process.execPath, [program], env), 'Listening')).stdout);
  const lab = await outboxLab([reply(exec('c1', `echo '<!channel> \`\`\`' > made`)), reply(say('Done.'))], {
    webhooks: [hook(url)],
  });
  await lab.startWorker();
  const turn = await lab.begin({ approval: 'always' });
  await chat.got(1);
  await lab.client.get(turn.id).abort();
  await turn.ended;
  await emptied(lab);
  expect((await fetch(url, { method: 'POST', body: JSON.stringify(turn.all('ApprovalRequested')[0]) })).status).toBe(
    401,
  );
  const texts = chat.requests.map(({ body }) => JSON.parse(body).text);
  expect(texts).toEqual([expect.stringContaining("&lt;!channel&gt; ˋˋˋ'")]);
  expect(texts[0].match(/<.*?>/g)).toEqual([`<https://pawl.example.com/#/turns/${turn.id}|review it>`]);
});
