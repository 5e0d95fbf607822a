import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { Secrets } from '../../protocol/secrets.ts';
import { builtFile } from '../../sandbox/dist.ts';
import { monotonicMs } from '../../sandbox/lease.ts';
import { Supervisor } from '../../sandbox/supervisor.ts';
import { findProgram } from '../../workers/programs.ts';
import { bothWays, isAlive, processesNamed, supervisorsOf, until, useWorlds } from './world.ts';

const { newWorld } = useWorlds();

/** Starts children that ignore SIGTERM and leave the group, the session or the environment behind. */
function brood(world, then = 'sleep 60') {
  const script = world.write('child.sh', `trap '' TERM; touch "$1"; for i in {1..60}; do sleep 1; done`);
  const cmd = `bash ${script} 1 & setsid bash ${script} 2 & (setsid bash ${script} 3 &); (env -i bash ${script} 4 &)
    until [ -e 1 -a -e 2 -a -e 3 -a -e 4 ]; do sleep 0.01; done; echo partial; touch ready; ${then}`;
  return { cmd, ready: () => until(() => world.exists('ready')), survivors: () => processesNamed(script) };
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
async function startWorker(world, cmd, stdio = []) {
  const load = (file) => `await import(${JSON.stringify(builtFile(file))})`;
  const program = `
    const { Supervisor } = ${load('activities/commands/supervisor.js')};
    const { runShell } = ${load('activities/commands/shell.js')};
    const { Sandbox } = ${load('activities/sandbox/sandbox.js')};
    const { monotonicMs } = ${load('activities/lease.js')};
    const { Secrets } = ${load('protocol/secrets.js')};
    const { cmd, policy, bwrap } = JSON.parse(process.env.JOB);
    const deps = { supervisor: new Supervisor(new Secrets()), sandbox: new Sandbox(async () => bwrap) };
    const lease = {
      get expiresAt() { return monotonicMs() + 2000; },
      onRenew(listener) { setInterval(listener, 50).unref(); return () => {}; },
    };
    console.log(JSON.stringify(await runShell(deps, { cmd }, { sandbox: policy, lease })));
    await deps.supervisor.close();`;
  const JOB = JSON.stringify({ cmd, policy: world.policy, bwrap: await findProgram('bwrap') });
  const worker = spawn(process.execPath, ['--input-type=module', '-e', program], {
    env: { ...process.env, JOB },
    stdio: ['ignore', 'pipe', 'inherit', ...stdio],
  });
  return { worker, result: async () => JSON.parse((await worker.stdout.toArray()).join('')) };
}

describe.each(bothWays)('%s: nothing survives', (mode) => {
  test('the exit of the command', async () => {
    const world = newWorld(mode);
    const { cmd, survivors } = brood(world, 'true');
    expect(await world.run(cmd)).toMatchObject({ outcome: 'completed', output: 'partial\n' });
    expect(survivors()).toEqual([]);
  });

  test('a timeout', async () => {
    const world = newWorld(mode);
    const { cmd, survivors } = brood(world, `env -i setsid bash ${world.file('child.sh')} 5 & wait`);
    const result = await world.run(`echo early; ${cmd}`, { timeout_ms: 1000 });
    expect(result).toMatchObject({ outcome: 'timedOut', exitCode: 124, output: expect.stringContaining('early') });
    expect(survivors()).toEqual([]);
  });

  test('a stop, which begins with SIGTERM', async () => {
    const world = newWorld(mode);
    const { cmd, ready, survivors } = brood(world, 'wait');
    const stop = new AbortController();
    const running = world.run(`trap 'echo cleaning up; exit' TERM; ${cmd}`, {}, { signal: stop.signal });
    await ready();
    stop.abort();
    expect(await running).toMatchObject({ outcome: 'aborted', output: expect.stringMatching(/partial[^]*cleaning/) });
    expect(survivors()).toEqual([]);
  });

  test('a stop at any moment of the start', async () => {
    const world = newWorld(mode);
    const { cmd, survivors } = brood(world);
    for (const ms of [0, 1, 2, 4, 6, 8, 12]) {
      expect((await world.run(cmd, {}, { signal: AbortSignal.timeout(ms) })).outcome).toBe('aborted');
      expect(survivors()).toEqual([]);
    }
  });

  test('a lapsed lease', async () => {
    const world = newWorld(mode);
    const { cmd, ready, survivors } = brood(world);
    const lease = leaseFor(60_000);
    const running = world.run(cmd, {}, { lease });
    await ready();
    lease.renew(0);
    expect((await running).outcome).toBe('aborted');
    expect([survivors(), lease.listeners.size]).toEqual([[], 0]);
  });

  test('a frozen worker', async () => {
    const world = newWorld(mode);
    const { cmd, ready, survivors } = brood(world, 'sleep 60; touch finished');
    const { worker, result } = await startWorker(world, cmd);
    await ready();
    worker.kill('SIGSTOP');
    await until(() => survivors().length === 0);
    worker.kill('SIGCONT');
    expect([(await result()).outcome, world.exists('finished')]).toEqual(['aborted', false]);
  });

  test('a killed worker, not even the supervisor', async () => {
    const world = newWorld(mode);
    const { cmd, ready, survivors } = brood(world, 'sleep 60; touch finished');
    const { worker } = await startWorker(world, cmd);
    await ready();
    const [supervisor] = supervisorsOf(worker.pid);
    expect(fs.readFileSync(`/proc/${supervisor}/environ`, 'utf8')).not.toContain('JOB=');
    worker.kill('SIGKILL');
    await until(() => !isAlive(supervisor));
    expect([survivors(), world.exists('finished')]).toEqual([[], false]);
  });

  test('a killed supervisor, and the next command gets a new one', async () => {
    const world = newWorld(mode);
    const { cmd, ready, survivors } = brood(world);
    const running = world.run(cmd);
    await ready();
    process.kill(supervisorsOf(process.pid)[0], 'SIGKILL');
    await expect(running).rejects.toThrow(/supervisor died \(SIGKILL\)/);
    expect(survivors()).toEqual([]);
    expect((await world.run('echo again')).output).toBe('again\n');
  });
});

test('nothing starts after a stop, or on a lapsed lease', async () => {
  const world = newWorld();
  for (const context of [{ signal: AbortSignal.abort() }, { lease: leaseFor(-1) }]) {
    expect([(await world.run('touch ran', {}, context)).outcome, world.exists('ran')]).toEqual(['aborted', false]);
  }
});

test('a renewed lease keeps a command running past its first term', async () => {
  const lease = leaseFor(1000);
  const renewing = setInterval(() => lease.renew(60_000), 10);
  const { outcome } = await newWorld().run('sleep 1.1', {}, { lease });
  clearInterval(renewing);
  expect(outcome).toBe('completed');
});

test('a descriptor that the worker inherited does not reach a command', async () => {
  const world = newWorld();
  const fd = fs.openSync(world.write('../private', ''), 'r');
  const { result } = await startWorker(world, 'ls -l /proc/self/fd', [...Array(40).fill('ignore'), fd]);
  const { outcome, text } = await result();
  fs.closeSync(fd);
  expect([outcome, text.includes('private')]).toEqual(['completed', false]);
});

test('closing stops what runs, and refuses more', async () => {
  const world = newWorld();
  const { cmd, ready, survivors } = brood(world);
  const supervisor = new Supervisor(new Secrets());
  const limits = { timeoutMs: 60_000, maxOutputBytes: 100 };
  const spec = { argv: ['bash', '-c', cmd], cwd: world.policy.workspace, env: { PATH: process.env.PATH }, ...limits };
  const { result } = supervisor.start(spec);
  await ready();
  await supervisor.close();
  expect([(await result).end, survivors()]).toEqual([{ kind: 'stopped' }, []]);
  expect(() => supervisor.start(spec)).toThrow(/closed/);
});
