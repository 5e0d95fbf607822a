// Local mode and the clients in the places where people run them: behind a proxy, in a container, on a full disk.
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:net';
import path from 'node:path';
import { isLoopbackAddress } from '../../protocol/network.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { exec, reply, say } from '../../testing/index.ts';
import { serverFiles } from '../../workers/local/dev-server.ts';
import { createFileLog } from '../../workers/log.ts';
import { findProgram } from '../../workers/programs.ts';
import { PAWL, Shell } from '../support/cli.ts';
import { afterTest, until } from '../support/scratch.ts';

const done = reply(say('Done.'));

test('nothing on loopback goes through a proxy, and a remote Temporal does', async () => {
  const asked = [];
  const proxy = createServer((socket) => socket.once('data', (data) => (asked.push(String(data)), socket.destroy())));
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => void proxy.close());
  const shell = await Shell.create(done);
  for (const name of ['http_proxy', 'https_proxy', 'grpc_proxy'])
    shell.env[name] = `http://127.0.0.1:${proxy.address().port}`;
  await shell.run().exit(0);
  const TEMPORAL_ADDRESS = process.env.TEST_TEMPORAL_ADDRESS.replace('127.0.0.1', 'localhost');
  await shell
    .pawl(['run', '--detach', '--task-queue', 'unserved', '--id', path.basename(shell.root), 'Wait.'], {
      TEMPORAL_ADDRESS,
    })
    .exit(0);
  expect(asked).toEqual([]);
  shell.pawl(['doctor', '--client'], { TEMPORAL_ADDRESS: 'temporal.invalid:7233' });
  expect(await until('a tunnel', () => asked[0])).toMatch(/^CONNECT temporal.invalid:7233/);
});

test('every spelling of loopback is known', () => {
  const own = [
    'localhost',
    'LOCALHOST.:1',
    'a.localhost:1',
    '127.1.2.3:1',
    '[::1]:1',
    '0.0.0.0:1',
    'dns:///localhost:1',
  ];
  expect([...own, 'localhost.example.com:1', '127.example.com:1', '10.0.0.1:1'].filter(isLoopbackAddress)).toEqual(own);
});

test('local mode works for a user with no entry in passwd and no home', async () => {
  const shell = await Shell.create([reply(exec('c1', 'echo x > made')), done]);
  const PATH = [await findProgram('temporal'), await findProgram('bwrap')].map((file) => path.dirname(file));
  const { PAWL_CONFIG, TEST_API_KEY } = shell.env;
  shell.env = { PAWL_CONFIG, TEST_API_KEY, TMPDIR: shell.outside, PATH: [...PATH, process.env.PATH].join(':') };
  const asStranger = ['--user', '--map-user=54321', '--map-group=54321', process.execPath, PAWL];
  const { events } = await shell.spawn('unshare', [...asStranger, 'run', '--json', 'Do the task.']).exit(0);
  expect(events.at(-1).changedFiles).toEqual(['made']);
  expect(fs.existsSync(path.join(shell.outside, 'pawl-54321/.local/state/pawl/store.db'))).toBe(true);

  fs.chmodSync(path.join(shell.outside, 'pawl-54321'), 0o777);
  expect((await shell.spawn('unshare', [...asStranger, 'ls']).exit(2)).stderr).toContain('not a private folder');
});

test('a server that loses its port to another program is started again', async () => {
  const shell = await Shell.create();
  const squat = `require('net').createServer((s) => s.on('error', () => {})).listen(process.argv[1], '127.0.0.1'); setTimeout(process.exit, 500)`;
  const script = `#!/bin/sh
echo >> "$0.starts"
[ "$(wc -l < "$0.starts")" = 1 ] && exec ${process.execPath} -e "${squat}" "$6"
exec ${await findProgram('temporal')} "$@"`;
  await shell.pawl(['doctor', '--client'], { PAWL_TEMPORAL_BIN: shell.write('temporal', script, 0o755) }).exit(0);
  expect(shell.lines('temporal.starts')).toBe(2);
});

test('Ctrl-Z never leaves the store or the start of the server locked', async () => {
  const steps = Array.from({ length: 8 }, (_, index) => reply(exec(`c${index}`, 'true')));
  const shell = await Shell.create([...steps, done]);
  const files = serverFiles(shell.env.PAWL_HOME);
  // As a job of a shell, since the kernel does not suspend a process that nobody could resume.
  const job = shell.spawn('bash', [
    '-c',
    'set -m; "$@" & echo $! >&2; set +m; exec sleep 600',
    '-',
    process.execPath,
    PAWL,
    'run',
    '--json',
    'Go.',
  ]);
  const pid = Number(await until('its id', () => /^\d+/.exec(job.stderr)?.[0]));
  const state = () => /\) (\w)/.exec(fs.readFileSync(`/proc/${pid}/stat`, 'utf8'))[1];
  afterTest(() => process.kill(pid, 'SIGKILL'));
  const suspend = () => (process.kill(pid, 'SIGTSTP'), until('the suspension', () => /[TZ]/.test(state())));

  await until('the start of the server', () => fs.existsSync(files.state));
  await suspend();
  await shell.pawl(['doctor', '--client']).exit(0);
  process.kill(pid, 'SIGCONT');

  const { default: Database } = await import('libsql');
  const store = new Database(path.join(shell.env.PAWL_HOME, 'store.db'));
  afterTest(() => store.close());
  await until('the end', async () => {
    await suspend();
    store.exec('BEGIN IMMEDIATE; ROLLBACK');
    process.kill(pid, 'SIGCONT');
    return state() === 'Z';
  });
  expect(job.events.at(-1)).toMatchObject({ type: 'TurnComplete', error: null });
});

test('doctor and a follower name a full disk, and do not advise starting a worker', async () => {
  const shell = await Shell.create();
  const script = `mount -t tmpfs -o size=2m none "$DISK"
    export PAWL_HOME=$DISK/home
    "$@" run --task-queue unserved --id "$ID" Wait. 2> follower.log &
    until "$@" status "$ID" > /dev/null 2>&1 || ! kill -0 $!; do sleep 0.2; done
    cat /dev/zero > "$DISK/filler"
    until grep -q 'is full' follower.log || ! kill -0 $!; do sleep 0.1; done
    "$@" doctor --json > open.json
    kill -9 $!
    PAWL_HOME=$DISK/new "$@" doctor --json > new.json`;
  const env = {
    DISK: shell.outside,
    ID: path.basename(shell.root),
    TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS,
  };
  await shell
    .spawn('unshare', ['--user', '--map-root-user', '--mount', 'sh', '-c', script, '-', process.execPath, PAWL], env)
    .exit(2);
  expect(shell.read('follower.log')).toContain(`The disk that holds ${shell.outside}/home/store.db is full.`);
  for (const file of ['open.json', 'new.json']) {
    const [store, ...rest] = JSON.parse(shell.read(file));
    const named = {
      detail: expect.stringMatching(/disk that holds .* is full/),
      remedy: expect.stringMatching(/^Free/),
    };
    expect([store, rest.at(-1)]).toMatchObject([named, named]);
    expect(shell.read(file)).not.toContain('Start one');
  }
});

test("a local worker's log does not throw on a full disk", () => {
  expect(() => createFileLog(new Secrets(), '/dev/full').warn({}, 'the store does not answer')).not.toThrow();
});
