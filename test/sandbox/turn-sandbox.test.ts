import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import { registerHome } from '../../sandbox/homes.ts';
import { monotonicMs } from '../../sandbox/lease.ts';
import { runShell } from '../../tools/shell.ts';
import { hasExited, KEY, processesNamed, sandboxedAndNot, supervisorsOf, until, useSandbox } from './fixtures.ts';

const { newProject, sandbox } = useSandbox();

const nap = () => `sleep ${1000 + Math.random()}`;
const isNapping = (cmd) => processesNamed(cmd.replace(' ', '\0')).length > 0;
const waitFor = (condition) => `until ${condition}; do sleep 0.01; done`;
const logOf = ({ text }) => /is in (\S+\.log)/.exec(text)[1];
const ANEW = /^Note: The sandbox was started anew/;

async function leave(project, cmd = nap()) {
  await project.run(`${cmd} > /dev/null 2>&1 &`);
  await until(() => isNapping(cmd));
  return cmd;
}

describe.each(sandboxedAndNot)('%s', (mode) => {
  test('a later command sees and kills what an earlier one left', async () => {
    const project = newProject(mode);
    const cmd = nap();
    await project.run(`${cmd} & echo $! > pid`);
    expect(await sandbox.hasProcesses(project.policy.id)).toBe(true);
    await until(() => isNapping(cmd));
    const pids = processesNamed(cmd.replace(' ', '\0'));
    expect((await project.run('kill $(cat pid)')).outcome).toBe('completed');
    await until(() => pids.every(hasExited));
    expect(await sandbox.hasProcesses(project.policy.id)).toBe(false);
  });

  test('a timeout kills its own orphans, without session or environment, and no others', async () => {
    const project = newProject(mode);
    const [kept, killed] = [nap(), nap()];
    await project.run(`(env -i setsid ${kept} &)`);
    const result = await project.run(`(env -i setsid ${killed} &); sleep 60`, { timeout_ms: 300 });
    expect([result.outcome, isNapping(kept), isNapping(killed)]).toEqual(['timedOut', true, false]);
    await sandbox.stop(project.policy.id);
    expect(isNapping(kept)).toBe(false);
  });

  test('a background process may print without end, and its log is bounded and redacted', async () => {
    const project = newProject(mode);
    const flood = `${waitFor('[ -e go ]')}; seq 2000000; echo ${KEY} last; touch printed; ${nap()}`;
    const log = logOf(await project.run(`(${flood}) &`));
    await project.run(`touch go; ${waitFor(`[ -e printed ] && grep -q last ${log}`)}`);
    const [first, last, bytes] = (await project.run(`head -1 ${log}; tail -1 ${log}; wc -c < ${log}`)).output.split(
      '\n',
    );
    expect([first, last]).toEqual([expect.stringContaining('dropped'), '[redacted] last']);
    expect(Number(bytes)).toBeLessThan(600_000);
  });

  test('start runs at every start, and the model hears of its failure and of the new start once', async () => {
    const project = newProject(mode);
    project.policy.start = 'echo started >> starts; echo no database; exit 3';
    const texts = (results) => results.map(({ text }) => text).join('');
    const first = await Promise.all([project.run('cat starts'), project.run('cat starts')]);
    expect(first.map(({ output }) => output)).toEqual(['started\n', 'started\n']);
    expect(texts(first).match(/exited with code 3.*no database/g)).toHaveLength(1);
    const cmd = await leave(project);
    await sandbox.suspend(project.policy.id, 'it was idle');
    expect(isNapping(cmd)).toBe(false);
    expect((await project.run('wc -l < starts')).text).toMatch(/started anew, because it was idle[^]*Output:\n2\n/);
    expect((await project.run('true')).text).not.toContain('Note');
  });

  test("background work ends when the host's lease lapses, and when the supervisor dies", async () => {
    const project = newProject(mode);
    const others = supervisorsOf(process.pid);
    const own = sandbox.clone();
    const lease = { expiresAt: Infinity, onRenew: (listener) => ((lease.tell = listener), () => {}) };
    own.holdUnder(lease);
    const run = (cmd) => runShell(own, { cmd }, { sandbox: project.policy });
    const renew = (expiresAt) => Object.assign(lease, { expiresAt }).tell();
    const killSupervisor = () =>
      process.kill(
        supervisorsOf(process.pid).find((pid) => !others.includes(pid)),
        'SIGKILL',
      );
    for (const lose of [() => renew(monotonicMs()), killSupervisor]) {
      const cmd = nap();
      await run(`setsid ${cmd} &`);
      await until(() => isNapping(cmd));
      lose();
      await until(() => !isNapping(cmd) && !own.isOpen(project.policy.id));
      renew(Infinity);
      expect((await run('true')).text).toMatch(ANEW);
    }
    await own.close();
  });

  test('cwd and env are honoured', async () => {
    const project = newProject(mode);
    project.write('app/src/file', '');
    Object.assign(project.policy, { cwd: project.file('app'), env: { TOKEN: "it's\nset" } });
    expect((await project.run('pwd; echo "$TOKEN"', { workdir: 'src' })).output).toBe(
      `${project.file('app/src')}\nit's\nset\n`,
    );
  });
});

describe('the exec loop', () => {
  /** What follows signals every process that it can see, so this first makes sure that those are the sandbox's. */
  async function isolated() {
    const project = newProject();
    const { output } = await project.run('readlink /proc/self/ns/pid');
    expect(output).toMatch(/^pid:/);
    expect(output.trim()).not.toBe(fs.readlinkSync('/proc/self/ns/pid'));
    const run = (cmd) => project.run(`[ "$(readlink /proc/self/ns/pid)" = '${output.trim()}' ] || exit 99; ${cmd}`);
    return { project, run };
  }

  test('survives whatever is killed, and reaps orphans', async () => {
    const { project, run } = await isolated();
    const cmd = await leave(project);
    expect((await run('kill -9 -1; for signal in {1..31}; do kill -$signal 1; done; exit 7')).exitCode).toBe(7);
    await until(() => !isNapping(cmd));
    expect((await run('(sleep 0.01 &); kill -9 0')).exitCode).toBe(137);
    const alone = await run(waitFor('pids=(/proc/[0-9]*); [ ${#pids[@]} = 2 ]'));
    expect([alone.outcome, alone.text.includes('Note')]).toEqual(['completed', false]);
  });

  test('is closed to commands, and leaves them their signals', async () => {
    const { run } = await isolated();
    const tries = ['echo exited 1 0 > /proc/1/fd/1', ': < /proc/1/fd/0', ': < /proc/1/mem', 'ls /proc/1/root/'];
    for (const cmd of tries) expect([cmd, (await run(cmd)).output]).toEqual([cmd, expect.stringMatching(/denied/)]);
    expect((await run('grep SigIgn /proc/self/status')).output).toMatch(/\t0+\n/);
  });
});

describe('mounts that were made once', () => {
  const dial = (path) => `node -e "net.connect('${path}', () => process.exit(0))"`;

  test.each(['../later.sock', 'later.sock'])("let the turn's sockets work, but not the host's %s", async (name) => {
    const project = newProject();
    project.policy.unixSockets = true;
    await project.run(`node -e "net.createServer().listen('/tmp/own')" & ${waitFor('[ -S /tmp/own ]')}`);
    let connections = 0;
    const server = net.createServer((socket) => (connections++, socket.destroy())).listen(project.file(name));
    await once(server, 'listening');
    const own = await project.run(dial('/tmp/own'));
    const hosts = await project.run(dial(name));
    server.close();
    expect([hosts.exitCode, connections]).toEqual([1, 0]);
    expect(own.exitCode === 0 || ANEW.test(own.text)).toBe(true);
  });

  test('hide every other PAWL_HOME, also a later one', async () => {
    const project = newProject();
    for (const name of ['earlier', 'later']) {
      project.write(`../${name}/threads/work`, 'classified');
      registerHome(project.file(`../${name}`), []);
      expect((await project.run(`cat ../${name}/threads/work`)).output).toMatch(/No such file/);
    }
  });

  test("protect git's configuration and a hidden file after the host has replaced them", async () => {
    const project = newProject();
    const git = (...args) => execFileSync('git', args, { cwd: project.file('.'), stdio: 'pipe' });
    git('init');
    project.policy.gitWrite = true;
    project.policy.hiddenPaths.push(project.write('.env', 'old'));
    await project.run('true');
    fs.renameSync(project.write('draft', 'classified'), project.file('.env'));
    expect((await project.run('cat .env')).output).not.toContain('classified');
    git('config', 'user.name', 'Someone');
    expect((await project.run('echo "[core]" >> .git/config')).exitCode).toBe(1);
  });

  test.each(['workspace-write', 'read-only'])("%s: show the host's changes to the workspace", async (mode) => {
    const project = newProject(mode);
    expect((await project.run('cat file')).exitCode).toBe(1);
    project.write('file', 'new');
    expect((await project.run('cat file')).output).toBe('new');
  });
});

describe('a call with more rights', () => {
  const escalated = ({ policy }, more) => ({
    sandbox: { ...policy, ...more, usual: { mode: policy.mode, allowHosts: [] } },
  });

  test('outside the sandbox leaves nothing behind, and spares the sandbox', async () => {
    const project = newProject();
    const [kept, own] = [await leave(project), nap()];
    const result = await project.run(
      `${own} & touch ../beside`,
      {},
      escalated(project, { mode: 'danger-full-access' }),
    );
    expect([result.outcome, isNapping(kept), isNapping(own)]).toEqual(['completed', true, false]);
    expect((await project.run('rm ../beside')).outcome).toBe('denied');
  });

  test('has its hosts to itself', async () => {
    const project = newProject();
    project.policy.mayGainHosts = true;
    const requests = [];
    const server = http.createServer(({ url }, response) => (requests.push(url), response.end()));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const host = `127.0.0.1:${server.address().port}`;
    const fetch = (name) => `curl -s -x "$(cat proxy)" --noproxy '' ${host}/${name}; touch ${name}`;
    await project.run(`(${waitFor('[ -e granted ]')}; ${fetch('beside')}) &`);
    const cmd = `echo $HTTP_PROXY > proxy; ${fetch('granted')}; ${waitFor('[ -e beside ]')}
      (${waitFor('[ -e later ]')}; ${fetch('left')}) &`;
    await project.run(cmd, {}, escalated(project, { allowHosts: [host] }));
    await project.run(`${fetch('later')}; ${waitFor('[ -e left ]')}`);
    server.close();
    expect(requests).toEqual(['/granted']);
  });
});
