import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { sandboxModes } from '../../protocol/request.ts';
import { KEY, useWorlds } from './world.ts';

const { newWorld } = useWorlds();

test.each([
  ['a TCP port', () => ({ host: '127.0.0.1', port: 0 })],
  ['a Unix socket outside the workspace', (world) => ({ path: `${world.root}/socket` })],
  ['a Unix socket inside the workspace', (world) => ({ path: world.file('socket') })],
  ['an abstract Unix socket', (world) => ({ path: `\0${world.root}` })],
])('%s of the host is out of reach, though not without the sandbox', async (_, addressIn) => {
  const world = newWorld();
  const server = net.createServer((socket) => socket.end()).listen(addressIn(world));
  await once(server, 'listening');
  const address = { ...addressIn(world), port: server.address().port };
  world.write('dial.cjs', `require('net').connect(${JSON.stringify(address)})`);
  const sandboxed = await world.run('node dial.cjs');
  world.policy.mode = 'danger-full-access';
  const unsandboxed = await world.run('node dial.cjs');
  server.close();
  expect([sandboxed.exitCode, unsandboxed.exitCode]).toEqual([1, 0]);
  expect(sandboxed.output).toMatch(/EPERM|ECONNREFUSED/);
});

test('socket pairs work, except those that could be pointed elsewhere', async () => {
  const pair = (type) => `perl -MSocket -e 'print socketpair(A, B, AF_UNIX, ${type}, 0) ? "made " : "refused "'`;
  const { output } = await newWorld().run(['SOCK_STREAM', 'SOCK_SEQPACKET', 'SOCK_DGRAM'].map(pair).join(';'));
  expect(output).toBe('made made refused ');
});

test('a command has namespaces of its own, no capabilities, and no say over the kernel', async () => {
  const world = newWorld();
  for (const name of ['pid', 'ipc', 'net']) {
    const { output } = await world.run(`readlink /proc/self/ns/${name}`);
    expect([output.startsWith(name), output.trim() === fs.readlinkSync(`/proc/self/ns/${name}`)]).toEqual([
      true,
      false,
    ]);
  }
  expect((await world.run('cat /proc/self/status')).output).toMatch(/CapPrm:\t0+\nCapEff:\t0+\n[^]*NoNewPrivs:\t1/);
  expect((await world.run('test -w /proc/sys/kernel/core_pattern')).exitCode).toBe(1);
});

test.each(sandboxModes)('%s: the environment holds only what is allowed, and never a key', async (mode) => {
  const world = newWorld(mode);
  const proxy = 'http://user:password@proxy.invalid';
  Object.assign(process.env, {
    UNLISTED: 'x',
    PASSED: 'yes',
    WITH_KEY: `Bearer ${KEY}`,
    HTTPS_PROXY: proxy,
    PAGER: 'less',
  });
  world.policy.passEnv = ['PASSED', 'WITH_KEY', 'UNSET'];
  const { output } = await world.run('env');
  expect(output).not.toMatch(/UNLISTED|WITH_KEY|UNSET|HTTPS_PROXY/);
  const home = mode === 'danger-full-access' ? process.env.HOME : world.policy.home;
  expect(output.split('\n')).toEqual(
    expect.arrayContaining(['PASSED=yes', 'PAGER=cat', 'GIT_TERMINAL_PROMPT=0', `HOME=${home}`]),
  );
});

test.each([
  ['workspace-write', 'echo Operation NOT permitted; exit 1', 'denied'],
  ['workspace-write', 'echo Permission denied; exit 126', 'denied'],
  ['workspace-write', 'seq 99999; echo failed to write file; seq 99999; exit 2', 'denied'],
  ['workspace-write', 'exit 159', 'denied'],
  ['workspace-write', 'echo Permission denied', 'completed'],
  ['workspace-write', 'no-such-program', 'failed'],
  ['danger-full-access', 'echo Permission denied; exit 159', 'failed'],
])('%s: "%s" is %s', async (mode, cmd, outcome) => {
  expect((await newWorld(mode).run(cmd)).outcome).toBe(outcome);
});
