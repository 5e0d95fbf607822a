import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { readFile } from '../../../tools/files/read-file.ts';
import { KEY, useSandbox } from '../../sandbox/fixtures.ts';

const { newProject, sandbox } = useSandbox();
const read = ({ policy }, path, more) =>
  readFile(sandbox)
    .run({ path, ...more }, { sandbox: policy })
    .then(
      ({ text }) => text,
      (error) => `${error.name}: ${error.message}`,
    );

test('lines are numbered and paged, without a BOM or a CR', async () => {
  const project = newProject();
  project.write('f', '\uFEFFa\r\nb\r\n\r\nd');
  project.write('empty', '');
  expect(await read(project, 'f', { offset: 0, limit: 0 })).toBe('1\ta\n2\tb\n3\t\n4\td');
  expect(await read(project, 'f', { offset: 2, limit: 1 })).toBe('2\tb\n[Lines 2 to 2 of 4. Next offset: 3.]');
  expect(await read(project, 'f', { offset: 5 })).toMatch(/^RespondToModel.*only 4/);
  expect(await read(project, 'empty')).toBe('empty is empty.');
});

test('the output is bounded, and a key is redacted before a line is cut', async () => {
  const project = newProject();
  project.write('f', `${'x'.repeat(974)}${KEY}${'y'.repeat(5000)}\n`.repeat(100));
  const text = await read(project, 'f');
  expect(text).toMatch(/x\[redacted\][^]*of 100\. Next offset: \d+/);
  expect(Buffer.byteLength(text)).toBeLessThan(40_100);
});

test('what is no text file is refused with the cause', async () => {
  const project = newProject();
  project.write('binary', 'a\0b');
  fs.truncateSync(project.write('sub/huge', ''), 2 ** 32);
  execFileSync('mkfifo', [project.file('pipe')]);
  const causes = {
    binary: /binary/,
    'sub/huge': /16 MiB/,
    sub: /folder/,
    absent: /no such/,
    pipe: /no such/,
    'a\0': /NUL/,
  };
  for (const [path, cause] of Object.entries(causes)) expect(await read(project, path)).toMatch(cause);
});

test('it sees what a command sees, and no more', async () => {
  const project = newProject();
  project.write('../outside', 'open');
  project.write('../state/store', 'private');
  project.write('../state/tmp/note', 'mine');
  project.write('../state/home/note', 'at home');
  project.policy.hiddenPaths.push(project.write('.env', 'private'));
  fs.symlinkSync('../state/store', project.file('to-state'));
  fs.symlinkSync('.env', project.file('to-env'));
  fs.symlinkSync('/tmp/note', project.file('to-tmp'));
  const all = (paths) => Promise.all(paths.map((path) => read(project, path)));
  expect(await all(['../outside', '/tmp/note', 'to-tmp', '~/note'])).toEqual([
    '1\topen',
    '1\tmine',
    '1\tmine',
    '1\tat home',
  ]);
  const hidden = await all([
    '../state/store',
    'to-state',
    '.env',
    'to-env',
    '~/../store',
    `/proc/${process.pid}/status`,
  ]);
  expect(hidden).toEqual(Array(6).fill(expect.stringMatching(/^RespondToModel.*no such file/)));
});

test('a file of the workspace needs no process', async () => {
  const project = newProject();
  project.write('f', 'a');
  const { text } = await readFile({ secrets: sandbox.secrets }).run({ path: 'f' }, { sandbox: project.policy });
  expect(text).toBe('1\ta');
});
