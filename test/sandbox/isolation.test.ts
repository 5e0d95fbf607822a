import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { sandboxModes } from '../../protocol/request.ts';
import { KEY, useSandbox } from './fixtures.ts';

const { newProject } = useSandbox();

test.each([
  ['a TCP port', () => ({ host: '127.0.0.1', port: 0 })],
  ['a Unix socket outside the workspace', (project) => ({ path: `${project.root}/socket` })],
  ['a Unix socket inside the workspace', (project) => ({ path: project.file('socket') })],
  ['an abstract Unix socket', (project) => ({ path: `\0${project.root}` })],
])('%s of the host is out of reach, though not without the sandbox', async (_, addressIn) => {
  const project = newProject();
  const server = net.createServer((socket) => socket.end()).listen(addressIn(project));
  await once(server, 'listening');
  const address = { ...addressIn(project), port: server.address().port };
  project.write('dial.cjs', `require('net').connect(${JSON.stringify(address)})`);
  const sandboxed = await project.run('node dial.cjs');
  project.policy.mode = 'danger-full-access';
  const unsandboxed = await project.run('node dial.cjs');
  server.close();
  expect([sandboxed.exitCode, unsandboxed.exitCode]).toEqual([1, 0]);
  expect(sandboxed.output).toMatch(/EPERM|ECONNREFUSED/);
});

test('without unix_sockets, socket pairs work, except those that could be pointed elsewhere', async () => {
  const pair = (type) => `perl -MSocket -e 'print socketpair(A, B, AF_UNIX, ${type}, 0) ? "made " : "refused "'`;
  const project = newProject();
  project.policy.unixSockets = false;
  const { output } = await project.run(['SOCK_STREAM', 'SOCK_SEQPACKET', 'SOCK_DGRAM'].map(pair).join(';'));
  expect(output).toBe('made made refused ');
});

test('a command has namespaces of its own, no capabilities, and no say over the kernel', async () => {
  const project = newProject();
  for (const name of ['pid', 'ipc', 'net']) {
    const { output } = await project.run(`readlink /proc/self/ns/${name}`);
    expect([output.startsWith(name), output.trim() === fs.readlinkSync(`/proc/self/ns/${name}`)]).toEqual([
      true,
      false,
    ]);
  }
  expect((await project.run('cat /proc/self/status')).output).toMatch(/CapPrm:\t0+\nCapEff:\t0+\n[^]*NoNewPrivs:\t1/);
  expect((await project.run('test -w /proc/sys/kernel/core_pattern')).exitCode).toBe(1);
});

test.each(sandboxModes)('%s: the environment holds only what is allowed, and never a key', async (mode) => {
  const project = newProject(mode);
  const proxy = 'http://user:password@proxy.invalid';
  Object.assign(process.env, {
    UNLISTED: 'x',
    PASSED: 'yes',
    WITH_KEY: `Bearer ${KEY}`,
    HTTPS_PROXY: proxy,
    PAGER: 'less',
  });
  project.policy.passEnv = ['PASSED', 'WITH_KEY', 'UNSET'];
  const { output } = await project.run('env');
  expect(output).not.toMatch(/UNLISTED|WITH_KEY|UNSET|HTTPS_PROXY/);
  const home = mode === 'danger-full-access' ? process.env.HOME : project.policy.home;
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
  expect((await newProject(mode).run(cmd)).outcome).toBe(outcome);
});
