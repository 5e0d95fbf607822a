import { spawn } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { UsageError } from '../../protocol/errors.ts';
import { builtFile, tryLock, waitForLock } from '../../sandbox/index.ts';
import { pawlHome } from '../../store/index.ts';
import { findProgram, type FindOptions } from '../programs.ts';
import { serverFiles, type ServerState } from './dev-server.ts';

interface LocalServer {
  address: string;
  /** Stops the server too, if no other command is using it. */
  leave: () => Promise<void>;
}

type Files = ReturnType<typeof serverFiles>;

/** Joins the Temporal server of this PAWL_HOME, and starts it if no other command has. */
export async function joinLocalServer(
  options: FindOptions & { env: NodeJS.ProcessEnv },
  ports: number[] = [],
): Promise<LocalServer> {
  const home = pawlHome(options.env);
  const files = serverFiles(home);
  const using = await waitForLock(files.usersLock, 'shared');
  const starting = await waitForLock(files.startLock);
  try {
    const address =
      (await runningServer(files))?.address ??
      (await startSupervisor(home, await findProgram('temporal', options), ports));
    return { address, leave: () => (using.release(), stopIfUnused(files)) };
  } catch (error) {
    using.release();
    throw error;
  } finally {
    starting.release();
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
  const server = await joinLocalServer(options, [port, uiPort]);
  if (server.address.endsWith(`:${port}`) && (await runningServer(files))?.uiPort === uiPort) {
    return { ...server, leave: () => (lock.release(), server.leave()) };
  }
  await server.leave();
  throw new UsageError('Other pawl commands are using the local server. Start pawl dev when they have ended.');
}

export function isDevRunning(env: NodeJS.ProcessEnv): boolean {
  const lock = tryLock(serverFiles(pawlHome(env)).devLock, 'shared');
  lock?.release();
  return !lock;
}

async function runningServer(files: Files): Promise<ServerState | undefined> {
  const unheld = tryLock(files.supervisorLock);
  unheld?.release();
  if (unheld) return undefined;
  return readFile(files.state, 'utf8').then(
    (text) => JSON.parse(text) as ServerState,
    () => undefined,
  );
}

async function startSupervisor(home: string, program: string, ports: number[]): Promise<string> {
  // No key is in its environment, and no signal for the command's process group reaches it.
  const supervisor = spawn(
    process.execPath,
    [builtFile('bin/server-process.js'), home, program, ...ports.map(String)],
    {
      cwd: '/',
      env: { PATH: process.env.PATH, HOME: home },
      detached: true,
      stdio: ['ignore', 'pipe', 'ignore'],
    },
  );
  supervisor.unref();
  for await (const address of createInterface(supervisor.stdout)) return (supervisor.stdout.destroy(), address);
  const log = await readFile(serverFiles(home).log, 'utf8').catch(() => '');
  const cause = log.trim().slice(-1000) || 'It gave no reason. Check that it is the Temporal CLI.';
  throw new UsageError(`The local Temporal server (${program}) did not start. ${cause}`);
}

/** The supervisor would notice by itself, but only after this command has exited. */
async function stopIfUnused(files: Files): Promise<void> {
  const alone = tryLock(files.usersLock);
  if (!alone) return;
  try {
    const state = await runningServer(files);
    if (state) process.kill(state.keeperPid, 'SIGTERM');
    (await waitForLock(files.supervisorLock)).release();
  } catch {
    // It was already on its way out.
  } finally {
    alone.release();
  }
}
