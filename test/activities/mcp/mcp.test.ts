import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { liveProcess } from '../../../sandbox/processes.ts';
import { callTool, reply, say } from '../../../testing/index.ts';
import { toolNameOf } from '../../../tools/mcp/servers.ts';
import { Lab } from '../../support/lab.ts';
import { afterTest, until } from '../../support/scratch.ts';
import { oddNames, record } from './tools.js';

const SERVER = fileURLToPath(new URL('server.js', import.meta.url));
const done = reply(say('Done.'));
const call = (tool, input = {}, id = tool) => callTool(id, toolNameOf('notes', tool), input);
const journal = (lab) => lab.read('../journal')?.trim().split('\n') ?? [];
const pids = (lab) => lab.read('../journal.pid')?.trim().split('\n').map(Number) ?? [];

const servers = {
  stdio: (_, era = 'legacy') => ({
    command: process.execPath,
    args: [SERVER, 'stdio', 'journal', era],
    secret_env: ['NOTES_TOKEN'],
  }),
  async http(lab, era = 'legacy') {
    const child = (lab.server = spawn(process.execPath, [SERVER, 'http', 'journal', era], { cwd: lab.root }));
    afterTest(() => child.kill('SIGKILL'));
    const [port] = await once(child.stdout, 'data');
    return { url: `http://127.0.0.1:${Number(port)}/mcp`, bearer_token_env: 'NOTES_TOKEN' };
  },
  missing: () => ({ command: './no-such-server' }),
  silent: () => ({ command: 'sh', args: ['-c', 'echo $$ > journal.pid; exec sleep 600'], start_timeout_ms: 600_000 }),
};

async function start(kind, script, { era, ...settings } = {}) {
  const lab = await Lab.create(script);
  lab.env.NOTES_TOKEN = 'notes-token-1234';
  lab.configure({ mcp_servers: { notes: { ...(await servers[kind](lab, era)), ...settings } } });
  await lab.connect();
  await lab.startWorker();
  return lab;
}

describe.each(['stdio', 'http'])('over %s', (kind) => {
  test('tools arrive intact, each end of a call is told apart, and the server is let go', async () => {
    const odd = oddNames.map((name, index) => call(name, {}, `odd${index}`));
    const calls = [call('fail'), call('hang'), call('record', { text: 'milk' }), call('draw'), ...odd];
    const lab = await start(kind, [reply(...calls), done], { call_timeout_ms: 1000 });
    const turn = await lab.run();
    const [first, second] = lab.requests;
    const { description, parameters } = first.body.tools.find(({ name }) => name === 'mcp__notes__record');
    expect([description, parameters]).toEqual([record.description, record.inputSchema]);
    expect(first.body.tools.filter(({ name }) => !/^[\w-]{1,64}$/.test(name))).toEqual([]);
    expect(journal(lab).slice(0, 8)).toEqual(['fail', 'hang', 'record', 'draw', ...oddNames]);

    expect(turn.end('fail')).toMatchObject({ outcome: 'failed', output: 'The call failed: no such note' });
    expect(turn.end('hang')).toMatchObject({ outcome: 'timedOut', executed: true });
    expect(second.outputOf('hang')).toContain('may have taken effect');
    expect(second.outputOf('record')).toBe('["record",{"text":"milk"}]');
    expect(second.outputOf('draw')).toContain('1 of the images left out');
    expect([second.items.flatMap((item) => item.images ?? []).length, turn.last.error]).toEqual([1, null]);
    expect(pids(lab).map((pid) => Boolean(liveProcess(pid)))).toEqual(kind === 'stdio' ? [false] : []);
    expect(journal(lab).slice(8)).toEqual(kind === 'http' ? ['goodbye'] : []);
  });

  test('a server that speaks only revision 2026-07-28 is used like any other', async () => {
    const calls = [call('record', { text: 'milk' }), call('fail'), call('hang')];
    const lab = await start(kind, [reply(...calls), done], { era: 'modern', call_timeout_ms: 1000 });
    const turn = await lab.run();
    expect([turn.all('Warning'), journal(lab)]).toEqual([[], ['record', 'fail', 'hang']]);
    expect(calls.map(({ callId }) => turn.end(callId).outcome)).toEqual(['completed', 'failed', 'timedOut']);
    expect(pids(lab).filter(liveProcess)).toEqual([]);
  });

  test.each(['legacy', 'modern'])('a %s server that dies in a call is Fatal, and is not asked again', async (era) => {
    const lab = await start(kind, [reply(call('die'), call('record')), done], { era });
    const turn = await lab.run();
    expect([turn.end('die').outcome, turn.end('record').executed]).toEqual(['lost', false]);
    expect([turn.last.error.code, journal(lab), lab.requests.length]).toEqual(['Fatal', ['die'], 1]);
  });
});

test('the loss of a read-only tool is a failure, and the next call gets a new server and only its own key', async () => {
  const lab = await start('stdio', [reply(call('die'), call('env')), done], { read_only_tools: ['die'] });
  const turn = await lab.run();
  expect([turn.end('die').outcome, turn.end('env').output]).toEqual(['failed', '[redacted] undefined']);
  expect([turn.last.error, pids(lab).length]).toEqual([null, 2]);
});

test('a call that never reached its server is rejected', async () => {
  const afterOutage = async () => (lab.server.kill('SIGKILL'), await once(lab.server, 'exit'), reply(call('record')));
  const lab = await start('http', [afterOutage, done]);
  const turn = await lab.run();
  expect(turn.end('record')).toMatchObject({ outcome: 'rejected', executed: false });
  expect(turn.last.error).toBeNull();
});

test('a server that was never called is gone when its turn ends', async () => {
  const lab = await start('stdio', done);
  await lab.run();
  expect(pids(lab).map(liveProcess)).toEqual([undefined]);
});

test('a server that does not start is a warning that says why', async () => {
  const turn = await (await start('missing', done)).run();
  expect(turn.all('Warning')).toMatchObject([
    { message: expect.stringMatching(/notes did not start.*no-such-server/) },
  ]);
  expect(turn.last.error).toBeNull();
});

test.each([
  ['in a call', 'stdio', journal],
  ['while it starts', 'silent', pids],
])('an abort stops a server %s', async (_, kind, signs) => {
  const lab = await start(kind, [reply(call('hang'))]);
  const turn = await lab.begin();
  await until('the server', () => signs(lab)[0]);
  await turn.workflow.signal('abort');
  expect((await turn.ended).last.type).toBe('TurnAborted');
  expect(liveProcess(pids(lab)[0])).toBeUndefined();
});

test('an abort does not wait out a host that has yet to start a sub-agent', async () => {
  const spawns = ['a', 'b', 'c'].map((id) => callTool(id, 'spawn_agent', { message: 'Work.' }));
  // Only the first server starts, so the sub-agents never get further.
  const once = `[ -e journal.pid ] && echo $$ >> journal.pid && exec sleep 600; exec "$@"`;
  const args = ['-c', once, 'sh', process.execPath, SERVER, 'stdio', 'journal'];
  const lab = await start('silent', [reply(...spawns)], { args });
  const turn = await lab.begin();
  await until("a sub-agent's server", () => pids(lab)[1]);
  await turn.workflow.signal('abort');
  expect([(await turn.ended).last.type, pids(lab).filter(liveProcess)]).toEqual(['TurnAborted', []]);
});
