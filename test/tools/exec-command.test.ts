import { z } from 'zod';
import { MAX_DELTA_BYTES } from '../../sandbox/output.ts';
import { sandboxedAndNot, KEY, megabytes, supervisorsOf, useSandbox } from '../sandbox/fixtures.ts';

const { newProject, sandbox, tool } = useSandbox();

describe.each(sandboxedAndNot)('%s', (mode) => {
  test('a silent success still says what happened', async () => {
    const { outcome, text } = await newProject(mode).run('true');
    expect(outcome).toBe('completed');
    expect(text).toMatch(/^Wall time: [\d.]+ seconds\nProcess exited with code 0\nOutput:\n$/);
  });

  test.each([
    ['echo a; echo b >&2; echo c > /dev/stdout; echo d > /dev/stderr; exit 3', 3, 'a\nb\nc\nd\n'],
    ['echo "bwrap: not really"; exit 1', 1, 'bwrap: not really\n'],
    [String.raw`printf 'a\000b\377 end'`, 0, 'a␀b\uFFFD end'],
    ['cat; read -r line || echo closed', 0, 'closed\n'],
    ['(: < /dev/tty) 2> /dev/null || echo no terminal', 0, 'no terminal\n'],
    ['yes | head -1', 0, 'y\n'],
    ['kill -KILL $$', 137, ''],
    ['-x 2> /dev/null', 127, ''],
    [`echo ${KEY}`, 0, '[redacted]\n'],
  ])('%s', async (cmd, exitCode, output) => {
    const outcome = exitCode === 0 ? 'completed' : 'failed';
    expect(await newProject(mode).run(cmd)).toMatchObject({ outcome, exitCode, output });
  });

  test('workdir is relative to the workspace', async () => {
    const project = newProject(mode);
    project.write('sub/file', '');
    expect((await project.run('pwd', { workdir: 'sub' })).output).toBe(`${project.file('sub')}\n`);
  });

  test.each([
    ['a missing workdir', '', { workdir: 'absent' }, /absent/],
    ['a file as workdir', '', { workdir: '/etc/passwd' }, /passwd/],
    ['a NUL', '\0', {}, /NUL/],
  ])('%s is rejected, and nothing runs', async (_, suffix, input, cause) => {
    const project = newProject(mode);
    const result = await project.run(`touch ${project.file('ran')};${suffix}`, input);
    expect([result.outcome, result.exitCode, project.exists('ran')]).toEqual(['rejected', undefined, false]);
    expect(result.text).toMatch(cause);
  });

  test('a missing bash is rejected', async () => {
    const project = newProject(mode);
    process.env.PATH = project.root;
    expect(await project.run('true')).toMatchObject({ outcome: 'rejected', text: expect.stringContaining('bash') });
  });

  test.each([131_071, 131_072, 3_000_000])('a command of %i bytes runs', async (bytes) => {
    const [start, end] = ["cat; wc -c <<'EOF'\n", '\nEOF\nexit 7'];
    const body = '$'.repeat(bytes - start.length - end.length);
    const { exitCode, output } = await newProject(mode).run(start + body + end);
    expect([exitCode, Number(output)]).toEqual([7, body.length + 1]);
  });

  test('commands side by side keep their outputs apart', async () => {
    const project = newProject(mode);
    const numbers = Array.from({ length: 40 }, (_, index) => index);
    const results = await Promise.all(numbers.map((number) => project.run(`echo ${number}`)));
    expect(results.map(({ output }) => output)).toEqual(numbers.map((number) => `${number}\n`));
  });
});

test('null means absent, unknown keys are ignored, and limits are capped', async () => {
  const project = newProject();
  const nulls = { workdir: null, timeout_ms: null, max_output_tokens: null, login: true };
  expect((await project.run('seq 100000', nulls)).output.length).toBeCloseTo(40_050, -2);
  const huge = { timeout_ms: 1e15, max_output_tokens: 1e9 };
  expect((await project.run('seq 100000', huge)).output.length).toBeCloseTo(100_050, -2);
  expect(z.toJSONSchema(tool.input, { io: 'input' }).required).toEqual(['cmd']);
});

test('a secret learned after the start is redacted', async () => {
  sandbox.secrets.add('refreshed-token');
  expect((await newProject().run('echo refreshed-token')).output).toBe('[redacted]\n');
});

test('deltas add up to the output', async () => {
  const project = newProject();
  const reports = [];
  const progress = (report) => reports.push(report) && project.write('seen', '');
  await project.run(`echo ${KEY}; until [ -e seen ]; do sleep 0.01; done; echo last`, {}, { progress });
  expect(reports).toEqual([
    { delta: '[redacted]\n', soFar: '[redacted]\n' },
    { delta: 'last\n', soFar: '[redacted]\nlast\n' },
  ]);
});

test('a gigabyte of output leaves its head and tail, capped deltas and a small supervisor', async () => {
  const [supervisor] = supervisorsOf(process.pid);
  const before = megabytes(supervisor, 'VmRSS');
  let deltas = '';
  const progress = ({ delta }) => (deltas += delta);
  const { output } = await newProject().run('echo first; yes | head -c 1000000000; echo last', {}, { progress });
  expect(output).toMatch(/^first\n[y\n]+\[\.\.\. 999960011 bytes of output dropped \.\.\.][y\n]+last\n$/);
  expect(deltas).toHaveLength(MAX_DELTA_BYTES);
  expect(megabytes(supervisor, 'VmHWM') - before).toBeLessThan(100);
});
