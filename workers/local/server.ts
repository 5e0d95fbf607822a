import { spawn } from 'node:child_process';
import { rmSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { UsageError } from '../../protocol/errors.ts';
import { builtFile, tryLock, waitForLock } from '../../sandbox/index.ts';
import { fullDiskAt, pawlHome } from '../../store/index.ts';
import { findProgram, type FindOptions } from '../programs.ts';
import { runningServer, serverFiles, type ServerFiles, type ServerState } from './dev-server.ts';

interface LocalServer {
  address: string;
  /** Stops the server too, if no other command is using it. */
  leave: () => Promise<void>;
}

/** Joins the Temporal server of this PAWL_HOME, and starts it if no other command has. */
export async function joinLocalServer(
  options: FindOptions & { env: NodeJS.ProcessEnv },
  ports: number[] = [],
): Promise<LocalServer> {
  const home = pawlHome(options.env);
  const files = serverFiles(home);
  const using = await waitForLock(files.usersLock, 'shared');
  try {
    const address =
      (await startedServer(files))?.address ??
      (await startSupervisor(home, await findProgram('temporal', options), ports));
    return { address, leave: () => (using.release(), stopIfUnused(files)) };
  } catch (error) {
    using.release();
    throw error;
  }
}

/** The server of `pawl dev`: on known ports, and with the web UI. */
export async function startDevServer(
  options: FindOptions & { env: NodeJS.ProcessEnv },
  port: number,
  uiPort: number,
): Promise<LocalServer> {
  const files = serverFiles(pawlHome(options.env));
  const lock = tryLock(files.devLock);
  if (!lock) throw new UsageError('pawl dev is already running for this PAWL_HOME.');
  // A `pawl dev` that was killed has left its own.
  rmSync(files.devOffer, { force: true });
  const server = await joinLocalServer(options, [port, uiPort]);
  if (server.address.endsWith(`:${port}`) && runningServer(files)?.uiPort === uiPort) {
    return { ...server, leave: () => (lock.release(), server.leave()) };
  }
  await server.leave();
  throw new UsageError('Other pawl commands are using the local server. Start pawl dev when they have ended.');
}

/** Waits for a start that is under way. No lock is held across a wait, where Ctrl-Z could stop this command. */
async function startedServer(files: ServerFiles): Promise<ServerState | undefined> {
  for (; ; await sleep(10)) {
    const lock = tryLock(files.startLock);
    if (!lock) continue;
    try {
      return runningServer(files);
    } finally {
      lock.release();
    }
  }
}

async function startSupervisor(home: string, program: string, ports: number[]): Promise<string> {
  // No key is in its environment, and no signal for the command's process group reaches it.
  const supervisor = spawn(
    process.execPath,
    [builtFile('bin/server-process.js'), home, program, ...ports.map(String)],
    {
      cwd: '/',
      // For a user that is not in passwd, Temporal does not start without both HOME and USER.
      env: { PATH: process.env.PATH, HOME: home, USER: process.env.USER || 'pawl' },
      detached: true,
      stdio: ['ignore', 'pipe', 'ignore'],
    },
  );
  supervisor.unref();
  for await (const address of createInterface(supervisor.stdout)) return (supervisor.stdout.destroy(), address);
  const log = await readFile(serverFiles(home).log, 'utf8').catch(() => '');
  const cause = fullDiskAt(home) || log.trim().slice(-1000) || 'It gave no reason. Check that it is the Temporal CLI.';
  throw new UsageError(`The local Temporal server (${program}) did not start. ${cause}`);
}

/** The supervisor would notice by itself, but only after this command has exited. */
async function stopIfUnused(files: ServerFiles): Promise<void> {
  const alone = tryLock(files.usersLock);
  if (!alone) return;
  const state = runningServer(files);
  try {
    if (!state) return;
    process.kill(state.keeperPid, 'SIGTERM');
    // Zero, for a server that could not be spawned, would mean this process's own group.
    if (state.serverPid) process.kill(state.serverPid, 'SIGKILL');
  } catch {
    // It was already on its way out.
  } finally {
    // The next command must not join a server that is going.
    if (state) rmSync(files.state, { force: true });
    alone.release();
  }
  // Once there is a new state, the lock is a new supervisor's.
  for (; !runningServer(files); await sleep(5)) {
    const unheld = tryLock(files.supervisorLock);
    if (unheld) return unheld.release();
  }
}
