// Every hog here has a fixed size, and so is harmless if its limit fails.
import fs from 'node:fs';
import { Cgroup, delegatedCgroup } from '../../sandbox/cgroup.ts';
import { sandboxedAndNot, until, useSandbox } from './fixtures.ts';

const { newProject } = useSandbox();
const MB = 1024 ** 2;

function limited(limits, mode) {
  const project = newProject(mode);
  project.policy.limits = limits;
  return project;
}

const hog = `node -e 'const kept = Buffer.alloc(400e6, 1); setTimeout(() => kept.length, 20000)'`;
const failsWith = (pattern) => ({ outcome: 'failed', text: expect.stringMatching(pattern) });

describe.each(sandboxedAndNot)('%s', (mode) => {
  test('the command that takes too much memory is killed, and no other', async () => {
    const project = limited({ memoryBytes: 150 * MB }, mode);
    await project.run('sleep 60 & echo $! > pid');
    expect(await project.run(hog)).toMatchObject(failsWith(/memory limit of 150MB \(sandbox\.memory\)/));
    expect((await project.run('kill $(cat pid)')).outcome).toBe('completed');
  });

  test('so is one that starts too many processes', async () => {
    const project = limited({ maxProcesses: 20 }, mode);
    const result = await project.run('for i in $(seq 60); do sleep 20 & done; wait');
    expect(result).toMatchObject(failsWith(/20 processes \(sandbox\.max_processes\)/));
    expect((await project.run('true')).outcome).toBe('completed');
  });

  test('only the growth of the workspace counts', async () => {
    const project = limited({ diskBytes: 10 * MB }, mode);
    project.write('old', Buffer.alloc(20 * MB));
    fs.utimesSync(project.file('old'), 0, 0);
    const { birthtimeMs } = fs.statSync(project.file('old'));
    await until(() => Date.now() > birthtimeMs + 50);
    const cmd = 'head -c 6M old > a; ln a b; truncate -s 50M sparse; head -c 3M old > c; rm c; head -c 3M old > c';
    expect((await project.run(cmd)).outcome).toBe('completed');
    expect(await project.run('cp --sparse=never --reflink=never old new')).toMatchObject(failsWith(/sandbox\.disk/));
  });
});

test('past the disk limit, wherever the files are, a command can still remove them', async () => {
  const project = limited({ diskBytes: 10 * MB });
  for (const file of ['/tmp/big', '~/big', '/dev/shm/big']) {
    expect(await project.run(`fallocate -l 30M ${file}`)).toMatchObject(
      failsWith(/disk limit of 10MB \(sandbox\.disk\)/),
    );
    expect((await project.run(`ls ${file}; echo note > note`)).outcome).toBe('completed');
    expect((await project.run(`rm ${file}`)).outcome).toBe('completed');
  }
  const nameless = 'exec 3> /tmp/gone; rm /tmp/gone; head -c 30M /dev/zero >&3; sleep 20';
  expect(await project.run(nameless)).toMatchObject(failsWith(/sandbox\.disk/));
});

test('a background offender is killed, and the next command says so', async () => {
  const project = limited({ memoryBytes: 150 * MB });
  await project.run(`(until test -e go; do sleep 0.05; done; exec ${hog}) > /dev/null 2>&1 & echo $! > pid`);
  const result = await project.run('touch go; while kill -0 $(cat pid) 2> /dev/null; do sleep 0.05; done');
  expect(result).toMatchObject({ outcome: 'completed', text: expect.stringMatching(/background.*sandbox\.memory/s) });
  expect((await project.run('true')).text).not.toMatch(/memory/);
});

test('memory that processes share is counted once', async () => {
  const cmd = 'printf -v big %20000000s; for i in $(seq 12); do (sleep 1.5; true) & done; wait';
  expect((await limited({ memoryBytes: 150 * MB }).run(cmd)).outcome).toBe('completed');
});

describe('a cgroup, for which a plain folder stands in', () => {
  function tree(files = {}) {
    const project = newProject();
    const all = {
      'cgroup.controllers': 'cpu memory pids\n',
      'cgroup.procs': '',
      'cgroup.subtree_control': '',
      ...files,
    };
    for (const [name, content] of Object.entries(all)) project.write(`service/${name}`, content);
    return { project, mount: project.file('.'), folder: project.file('service') };
  }

  test('is delegated only where the operator says so, and it can be used', () => {
    const { mount, folder } = tree();
    expect(delegatedCgroup({}, '0::/service/pawl-worker\n', mount)).toBe(folder);
    expect(delegatedCgroup({ PAWL_CGROUP: folder }, '', mount)).toBe(folder);
    for (const own of ['0::/', '0::/service', '0::/service/other', '4:memory:/service/pawl-worker']) {
      expect(delegatedCgroup({}, own, mount)).toBeUndefined();
    }
    for (const files of [{ 'cgroup.controllers': 'cpu pids' }, { 'cgroup.procs': '7\n' }]) {
      expect(delegatedCgroup({ PAWL_CGROUP: tree(files).folder }, '', mount)).toBeUndefined();
    }
    expect(Cgroup.make(`${folder}/missing`, { memoryBytes: MB, maxProcesses: 8 })).toBeUndefined();
  });

  test("gets the turn's limits, and a kill by the kernel is named", async () => {
    const { project, folder } = tree();
    process.env.PAWL_CGROUP = folder;
    project.policy.limits = { memoryBytes: 100 * MB, maxProcesses: 10 };
    await project.run('true');
    const turn = `service/${fs.readdirSync(folder).find((name) => name.startsWith('pawl-turn-'))}`;
    const read = (name) => fs.readFileSync(project.file(`${turn}/${name}`), 'utf8');
    expect(['memory.max', 'pids.max', 'cgroup.procs'].map(read)).toEqual([
      `${100 * MB}`,
      '160',
      expect.stringMatching(/^\d+\n$/),
    ]);
    expect(await project.run(`echo oom_kill 1 > ${turn}/memory.events; exit 137`)).toMatchObject(
      failsWith(/sandbox\.memory/),
    );
  });
});
