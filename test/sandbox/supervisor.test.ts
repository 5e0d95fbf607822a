import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { monotonicMs } from '../../sandbox/lease.ts';
import { builtFile } from '../../sandbox/paths.ts';
import { findProgram } from '../../workers/programs.ts';
import { isAlive, processesNamed, sandboxedAndNot, supervisorsOf, until, useSandbox } from './fixtures.ts';

// The one that runs git lasts as long as this process, which may have run other test files.
const ofEarlierFiles = supervisorsOf(process.pid);
const { newProject, sandbox } = useSandbox();

/** Starts children that ignore SIGTERM and leave the group, the session or the environment behind. */
function stubbornChildren(project, then = 'sleep 60') {
  const script = project.write('child.sh', `trap '' TERM; touch "$1"; for i in {1..60}; do sleep 1; done`);
  const cmd = `bash ${script} 1 & setsid bash ${script} 2 & (setsid bash ${script} 3 &); (env -i bash ${script} 4 &)
    until [ -e 1 -a -e 2 -a -e 3 -a -e 4 ]; do sleep 0.01; done; echo partial; touch ready; ${then}`;
  return { cmd, ready: () => until(() => project.exists('ready')), survivors: () => processesNamed(script) };
}

function leaseFor(ms) {
  const listeners = new Set();
  const lease = {
    listeners,
    expiresAt: monotonicMs() + ms,
    onRenew: (listener) => listeners.add(listener) && (() => listeners.delete(listener)),
    renew(ms) {
      lease.expiresAt = monotonicMs() + ms;
      for (const listener of listeners) listener();
    },
  };
  return lease;
}

/** A worker that runs one command, and renews its lease while it can. */
async function startWorker(project, cmd, stdio = []) {
  const load = (file) => `await import(${JSON.stringify(builtFile(file))})`;
  const program = `
    const { Sandbox, monotonicMs } = ${load('sandbox/index.js')};
    const { runShell } = ${load('tools/shell.js')};
    const { Secrets } = ${load('protocol/secrets.js')};
    const { cmd, policy, bwrap } = JSON.parse(process.env.JOB);
    const sandbox = new Sandbox(new Secrets(), async () => bwrap);
    const lease = {
      get expiresAt() { return monotonicMs() + 2000; },
      onRenew(listener) { setInterval(listener, 50).unref(); return () => {}; },
    };
    console.log(JSON.stringify(await runShell(sandbox, { cmd }, { sandbox: policy, lease })));
    await sandbox.close();`;
  const JOB = JSON.stringify({ cmd, policy: project.policy, bwrap: await findProgram('bwrap') });
  const worker = spawn(process.execPath, ['--input-type=module', '-e', program], {
    env: { ...process.env, JOB },
    stdio: ['ignore', 'pipe', 'inherit', ...stdio],
  });
  return { worker, result: async () => JSON.parse((await worker.stdout.toArray()).join('')) };
}

describe.each(sandboxedAndNot)('%s: nothing survives', (mode) => {
  test('the end of the sandbox, which is the first thing to end background work', async () => {
    const project = newProject(mode);
    const { cmd, survivors } = stubbornChildren(project, 'true');
    expect(await project.run(cmd)).toMatchObject({ outcome: 'completed', output: 'partial\n' });
    expect(survivors().length).toBeGreaterThanOrEqual(4);
    await sandbox.stop(project.policy.id);
    expect(survivors()).toEqual([]);
  });

  test('a timeout', async () => {
    const project = newProject(mode);
    const { cmd, survivors } = stubbornChildren(project, `env -i setsid bash ${project.file('child.sh')} 5 & wait`);
    const result = await project.run(`echo early; ${cmd}`, { timeout_ms: 1000 });
    expect(result).toMatchObject({ outcome: 'timedOut', exitCode: 124, output: expect.stringContaining('early') });
    expect(survivors()).toEqual([]);
  });

  test('a stop, which begins with SIGTERM', async () => {
    const project = newProject(mode);
    const { cmd, ready, survivors } = stubbornChildren(project, 'wait');
    const stop = new AbortController();
    const running = project.run(`trap 'echo cleaning up; exit' TERM; ${cmd}`, {}, { signal: stop.signal });
    await ready();
    stop.abort();
    expect(await running).toMatchObject({ outcome: 'aborted', output: expect.stringMatching(/partial[^]*cleaning/) });
    expect(survivors()).toEqual([]);
  });

  test('a stop at any moment of the start', async () => {
    const project = newProject(mode);
    const { cmd, survivors } = stubbornChildren(project);
    for (const ms of [0, 1, 2, 4, 6, 8, 12]) {
      expect((await project.run(cmd, {}, { signal: AbortSignal.timeout(ms) })).outcome).toBe('aborted');
      expect(survivors()).toEqual([]);
    }
  });

  test('a lapsed lease', async () => {
    const project = newProject(mode);
    const { cmd, ready, survivors } = stubbornChildren(project);
    const lease = leaseFor(60_000);
    const running = project.run(cmd, {}, { lease });
    await ready();
    lease.renew(0);
    expect((await running).outcome).toBe('aborted');
    expect([survivors(), lease.listeners.size]).toEqual([[], 0]);
  });

  test('a frozen worker', async () => {
    const project = newProject(mode);
    const { cmd, ready, survivors } = stubbornChildren(project, 'sleep 60; touch finished');
    const { worker, result } = await startWorker(project, cmd);
    await ready();
    worker.kill('SIGSTOP');
    await until(() => survivors().length === 0);
    worker.kill('SIGCONT');
    expect([(await result()).outcome, project.exists('finished')]).toEqual(['aborted', false]);
  });

  test('a killed worker, not even the supervisor', async () => {
    const project = newProject(mode);
    const { cmd, ready, survivors } = stubbornChildren(project, 'sleep 60; touch finished');
    const { worker } = await startWorker(project, cmd);
    await ready();
    const [supervisor] = supervisorsOf(worker.pid);
    expect(fs.readFileSync(`/proc/${supervisor}/environ`, 'utf8')).not.toContain('JOB=');
    worker.kill('SIGKILL');
    await until(() => !isAlive(supervisor));
    expect([survivors(), project.exists('finished')]).toEqual([[], false]);
  });

  test('a killed supervisor, and the next command gets a new one', async () => {
    const project = newProject(mode);
    const { cmd, ready, survivors } = stubbornChildren(project);
    const running = project.run(cmd);
    await ready();
    process.kill(
      supervisorsOf(process.pid).find((pid) => !ofEarlierFiles.includes(pid)),
      'SIGKILL',
    );
    await expect(running).rejects.toThrow(/supervisor died \(SIGKILL\)/);
    expect(survivors()).toEqual([]);
    expect((await project.run('echo again')).output).toBe('again\n');
  });
});

test('nothing starts after a stop, or on a lapsed lease', async () => {
  const project = newProject();
  for (const context of [{ signal: AbortSignal.abort() }, { lease: leaseFor(-1) }]) {
    expect([(await project.run('touch ran', {}, context)).outcome, project.exists('ran')]).toEqual(['aborted', false]);
  }
});

test('a renewed lease keeps a command running past its first term', async () => {
  const lease = leaseFor(1000);
  const renewing = setInterval(() => lease.renew(60_000), 10);
  const { outcome } = await newProject().run('sleep 1.1', {}, { lease });
  clearInterval(renewing);
  expect(outcome).toBe('completed');
});

test('a descriptor that the worker inherited does not reach a command', async () => {
  const project = newProject();
  const fd = fs.openSync(project.write('../private', ''), 'r');
  const { result } = await startWorker(project, 'ls -l /proc/self/fd', [...Array(40).fill('ignore'), fd]);
  const { outcome, text } = await result();
  fs.closeSync(fd);
  expect([outcome, text.includes('private')]).toEqual(['completed', false]);
});

test('closing stops what runs, and refuses more', async () => {
  const project = newProject();
  const { cmd, ready, survivors } = stubbornChildren(project);
  const clone = sandbox.clone();
  const options = { cwd: project.policy.workspace, timeoutMs: 60_000, maxOutputBytes: 100 };
  const exec = () => clone.exec({ mode: 'operator', env: { PATH: process.env.PATH } }, ['bash', '-c', cmd], options);
  const { command } = await exec();
  await ready();
  await clone.close();
  expect([(await command.result).end, survivors()]).toEqual([{ type: 'stopped' }, []]);
  await expect(exec()).rejects.toThrow(/closed/);
  expect((await project.run('echo still open')).output).toBe('still open\n');
});
