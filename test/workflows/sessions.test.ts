import { callTool, exec, reply, say } from '../../testing/index.ts';
import { processesNamed } from '../sandbox/fixtures.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const worker = { max_sandbox: 'danger-full-access' };
const start = (id, cmd, fields) => callTool(id, 'exec_command', { cmd, yield_time_ms: 50, ...fields });
const sessionOf = (request, id) => Number(/session ID (\d+)/.exec(request.outputOf(id))[1]);
const type =
  (id, chars, yield_time_ms = 20_000) =>
  (request) =>
    reply(callTool(id, 'write_stdin', { session_id: sessionOf(request, 'c1'), chars, yield_time_ms }));
const nap = () => `sleep ${1000 + Math.random()}`;

describe.each(['workspace-write', 'danger-full-access'])('in %s', (sandbox) => {
  test('a terminal takes input, and each output is given once', async () => {
    const cmd = `echo "it's first"; read name < /dev/tty; echo "hello-$name"; exit 3`;
    const lab = await Lab.start(
      [reply(start('c1', cmd, { tty: true })), type('c2', 'wörld\n'), type('c3', 'x'), done],
      { worker },
    );
    const turn = await lab.run({ sandbox });
    expect(turn.end('c2')).toMatchObject({
      outcome: 'failed',
      exitCode: 3,
      output: expect.stringContaining('hello-wörld\n'),
    });
    expect((turn.end('c1').output + turn.end('c2').output).match(/it's first/g)).toHaveLength(1);
    expect([turn.end('c3').outcome, turn.all('Warning')]).toEqual(['rejected', []]);
  });

  test('a session that outlasts the turn is stopped and reported', async () => {
    const [plain, onTerminal] = [nap(), nap()];
    const lab = await Lab.start([reply(start('c1', plain), start('c2', onTerminal, { tty: true })), done], { worker });
    const turn = await lab.run({ sandbox });
    expect(turn.all('Warning').map(({ message }) => message)).toEqual(
      Array(2).fill(expect.stringContaining('was still running')),
    );
    expect([plain, onTerminal].flatMap((cmd) => processesNamed(cmd.slice(6)))).toEqual([]);
  });
});

test('without a terminal there is no input, and Ctrl-C stops the session', async () => {
  const lab = await Lab.start([reply(start('c1', `cat; ${nap()}`)), type('c2', 'x'), type('c3', '\u0003'), done]);
  const turn = await lab.run();
  expect(['c2', 'c3'].map((id) => turn.end(id).outcome)).toEqual(['rejected', 'completed']);
  expect(turn.all('Warning')).toEqual([]);
});

test('a turn has at most 16 sessions, and can still run a command that waits', async () => {
  const many = Array.from({ length: 17 }, (_, index) => start(`s${index}`, nap()));
  const lab = await Lab.start([reply(...many), reply(exec('plain', 'true')), done]);
  const turn = await lab.run();
  expect(turn.all('ToolCallEnd').filter(({ success }) => !success)).toMatchObject([
    { callId: 's16', outcome: 'rejected' },
  ]);
});

test('an abort ends a call that waits on a session', async () => {
  const cmd = nap();
  const lab = await Lab.start([reply(start('c1', cmd)), type('c2', '', 600_000)]);
  const turn = await lab.begin();
  await until('the wait', () => turn.all('ToolCallBegin')[1]);
  await lab.gateway.abort(turn.id);
  expect([(await turn.ended).end('c2').outcome, processesNamed(cmd.slice(6))]).toEqual(['aborted', []]);
});

test('a session that was lost with its worker is reported, to the model or at the end', async () => {
  const calls = reply(start('c1', nap()), start('c2', nap()));
  const lab = await Lab.start([calls, reply(exec('gate', 'touch gate')), type('c3', ''), done], {
    approval: { allow: ['sleep'] },
  });
  const turn = await lab.begin({ approval: 'always' });
  const { approvalId } = await until('a request', () => turn.all('ApprovalRequested')[0]);
  await lab.worker.drain();
  await lab.startWorker();
  await lab.client.get(turn.id).approve(approvalId);
  expect((await turn.ended).end('c3')).toMatchObject({
    outcome: 'failed',
    output: expect.stringContaining('lost with its worker'),
  });
  expect(turn.all('Warning')).toMatchObject([
    { message: `Session ${sessionOf(lab.requests[1], 'c2')} was lost with its worker.` },
  ]);
});
