// A small process that owns the local Temporal server, and stops it once no command uses it, however they ended.
// It prints the server's address when it is ready. It avoids heavy imports: every cold run waits for it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tryLock, waitForLock } from '../../sandbox/index.ts';
import { devServerArgs, freePort, serverFiles, untilOpen, type ServerState } from './dev-server.ts';

const USERS_POLL_MS = 100;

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

await waitForLock(files.supervisorLock);
stopOrphan();
const [port = await freePort(), uiPort] = ports.map(Number);
const server = spawn(program, devServerArgs({ port, uiPort, database: files.database }), {
  stdio: ['ignore', 'pipe', openSync(files.log, 'w', 0o600)],
});
const state: ServerState = { address: `127.0.0.1:${port}`, uiPort, serverPid: server.pid ?? 0, keeperPid: process.pid };
writeFileSync(files.state, JSON.stringify(state), { mode: 0o600 });

// A graceful stop takes a second and saves nothing: every write is already committed.
const stop = () => void server.kill('SIGKILL');
const exit = () => (rmSync(files.state, { force: true }), process.exit());
server.on('exit', exit).on('error', exit);
process.on('SIGTERM', stop);
process.stdout.on('error', () => {});

// Both follow the creation of the database. A kill before that could leave half a schema. The port opens a second
// earlier, but one that the user chose may be another program's.
await (ports.length && server.stdout ? once(server.stdout, 'data') : untilOpen(port));
server.stdout?.resume();
console.log(state.address);
// The lock is kept until the exit, so a new command waits and then starts a server of its own.
// If the home was deleted, taking the lock would create it again.
setInterval(() => (!existsSync(files.usersLock) || tryLock(files.usersLock)) && stop(), USERS_POLL_MS);
