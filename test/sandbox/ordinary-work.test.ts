import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import { useSandbox } from './fixtures.ts';

const { newProject } = useSandbox();

const server = `
  const server = require('http').createServer((_, response) => response.end('it works'));
  server.listen(0, 'localhost', async () => {
    console.log(await (await fetch('http://localhost:' + server.address().port)).text());
    process.exit();
  });`;

const jobs = [
  {
    cmd: 'npm test',
    files: {
      'package.json': '{ "scripts": { "test": "node --test" } }',
      'a.test.js': "require('node:test')('it works', () => require('child_process').execSync('true'));",
    },
  },
  { cmd: 'node server.cjs', files: { 'server.cjs': server } },
  { cmd: 'make -j2', files: { Makefile: 'all: out\n\tcat out\nout:\n\techo it works > out\n' } },
  {
    cmd: 'python3 pool.py',
    files: {
      'pool.py': `import multiprocessing
if __name__ == "__main__":
    print(multiprocessing.get_context("spawn").Pool(1).map(str, ["it works"]))`,
    },
  },
  {
    cmd: 'python3 forkserver.py',
    files: {
      'forkserver.py': `import multiprocessing
if __name__ == "__main__":
    print(multiprocessing.get_context("forkserver").Pool(1).map(str, ["it works"]))`,
    },
  },
  {
    cmd: 'cargo build && cargo run',
    files: {
      'Cargo.toml': '[package]\nname = "hello"\nversion = "0.1.0"\nedition = "2021"\n',
      'src/main.rs': 'fn main() { println!("it works"); }',
    },
  },
];

const isInstalled = ({ cmd }) => spawnSync(cmd.split(' ')[0], ['--version']).status === 0;

test.each(jobs.filter(isInstalled))('$cmd succeeds in the sandbox', async ({ cmd, files }) => {
  const project = newProject();
  project.policy.unixSockets = true;
  for (const [name, content] of Object.entries(files)) project.write(name, content);
  expect(await project.run(cmd)).toMatchObject({ outcome: 'completed', output: expect.stringContaining('it works') });
});

test('a version manager finds its files in the real home', async () => {
  const project = newProject();
  project.write('../home/.nvm/alias/default', '22');
  process.env.HOME = project.file('../home');
  delete process.env.NVM_DIR;
  expect((await project.run('cat "${NVM_DIR:-$HOME/.nvm}/alias/default"')).output).toBe('22');
});

test("commands do not have root's id, which PostgreSQL refuses and for which tar changes owners", async () => {
  const project = newProject();
  const { output } = await project.run(`set -e; test $(id -u) != 0; id -un; touch /tmp/unpacked
    tar -C /tmp --owner 4321 --group 4321 -cf - unpacked | tar -xf -; test -O unpacked; echo done`);
  expect(output).toBe(`${os.userInfo().username}\ndone\n`);
  expect(fs.statSync(project.file('unpacked')).uid).toBe(process.getuid());
});
