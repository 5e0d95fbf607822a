// A small process that owns the local Temporal server, and stops it once no command uses it, however they ended.
// It prints the server's address when it is ready. It avoids heavy imports: every cold run waits for it.
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tryLock, waitForLock } from '../../sandbox/index.ts';
import { devServerArgs, freePort, runningServer, serverFiles, untilServing, type ServerState } from './dev-server.ts';

const USERS_POLL_MS = 100;
/** The server picks further ports of its own, and exits if another program gets to one of them first. */
const STARTS = 3;

const [home = '', program = '', ...ports] = process.argv.slice(2);
const files = serverFiles(home);

/** A supervisor that was killed leaves its server behind, and two must never share the database. */
function stopOrphan(): void {
  try {
    const { serverPid } = JSON.parse(readFileSync(files.state, 'utf8')) as ServerState;
    if (readFileSync(`/proc/${serverPid}/cmdline`, 'utf8').includes(files.database)) process.kill(serverPid, 'SIGKILL');
  } catch {
    // There is none.
  }
}

let server: ChildProcess | undefined;
let isStopping = false;
// A graceful stop takes a second and saves nothing: every write is already committed.
const stop = () => void ((isStopping = true), server?.kill('SIGKILL'));
const exit = () => (rmSync(files.state, { force: true }), process.exit());

/** Gives the server's address, or undefined if it ended before it answered. */
async function start(): Promise<string | undefined> {
  const [port = await freePort(), uiPort] = ports.map(Number);
  const child = (server = spawn(program, devServerArgs({ port, uiPort, database: files.database }), {
    stdio: ['ignore', 'pipe', openSync(files.log, 'w', 0o600)],
  }));
  const ended = new AbortController();
  child.on('exit', () => ended.abort()).on('error', () => ended.abort());
  const state: ServerState = {
    address: `127.0.0.1:${port}`,
    uiPort,
    serverPid: child.pid ?? 0,
    keeperPid: process.pid,
  };
  writeFileSync(files.state, JSON.stringify(state), { mode: 0o600 });

  // Both follow the creation of the database. A kill before that could leave half a schema. The port answers a second
  // earlier, but one that the user chose may be another Temporal's.
  await (ports.length && child.stdout
    ? once(child.stdout, 'data', { signal: ended.signal }).catch(() => {})
    : untilServing(port, ended.signal));
  if (ended.signal.aborted) return undefined;
  child.stdout?.resume();
  child.on('exit', exit);
  return state.address;
}

process.stdout.on('error', () => {});
const starting = await waitForLock(files.startLock);
const other = runningServer(files);
if (other) {
  await new Promise((written) => process.stdout.write(`${other.address}\n`, written));
  process.exit();
}
await waitForLock(files.supervisorLock);
stopOrphan();
// A failure of this process, such as a full disk, must not leave a server that nobody knows of.
process.on('SIGTERM', stop).on('exit', stop);
let address: string | undefined;
for (let left = STARTS; left && !address; left--) address = isStopping ? undefined : await start();
if (!address) exit();
starting.release();
console.log(address);
// The lock is kept until the exit, so a new command waits and then starts a server of its own.
// If the home was deleted, taking the lock would create it again.
setInterval(() => (!existsSync(files.usersLock) || tryLock(files.usersLock)) && stop(), USERS_POLL_MS);
