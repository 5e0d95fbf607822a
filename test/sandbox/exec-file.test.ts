import { execFile } from '../../sandbox/supervisor.ts';

const defaults = { cwd: '/', env: { PATH: process.env.PATH }, timeoutMs: 60_000, maxBytes: Infinity };
async function sh(script, options) {
  const { stdout, failure } = await execFile({ ...defaults, file: 'sh', args: ['-c', script], ...options });
  return { stdout: stdout.toString('latin1'), failure };
}

test('passes bytes both ways, and only the given environment', async () => {
  const input = Buffer.from([0, 255, 10]);
  expect(await sh('cat; printf %s "$HOME"', { input })).toEqual({ stdout: '\0\xff\n', failure: null });
});

test('stops a program at the limit of its output, which is no failure', async () => {
  expect(await sh('exec yes', { maxBytes: 4 })).toEqual({ stdout: 'y\ny\n', failure: null });
});

test.each([
  ['an exit code', 'echo why >&2; exit 3', { input: Buffer.alloc(1 << 20) }, { message: 'why', exitCode: 3 }],
  ['a timeout', 'exec sleep 60', { timeoutMs: 50 }, { timedOut: true, exitCode: undefined }],
  ['a missing program', '', { file: 'no-such-program' }, { message: expect.stringContaining('ENOENT') }],
  ['a folder that is a file', '', { cwd: '/dev/null' }, { message: expect.stringContaining('ENOTDIR') }],
])('reports %s', async (_name, script, options, expected) => {
  expect((await sh(script, options)).failure).toMatchObject({ timedOut: false, ...expected });
});

test('a supervisor that dies fails its programs, and is replaced', async () => {
  expect((await sh('kill -KILL $PPID')).failure).toMatchObject({ message: expect.stringContaining('has died') });
  expect(await sh('echo again')).toEqual({ stdout: 'again\n', failure: null });
});
