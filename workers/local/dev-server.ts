import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo } from 'node:net';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { tryLock } from '../../sandbox/index.ts';
import { pawlHome } from '../../store/index.ts';

/** The files through which the commands of one PAWL_HOME share a server. */
export function serverFiles(home: string) {
  const inFolder = (name: string) => path.join(home, 'local', name);
  return {
    /** Every command holds it shared. Whoever gets it exclusively knows that none is left. */
    usersLock: inFolder('users.lock'),
    /** Held by the supervisor for as long as the server may be running. */
    supervisorLock: inFolder('keeper.lock'),
    /** Held by a supervisor until its server answers. A command, which may be suspended, only ever tries it. */
    startLock: inFolder('start.lock'),
    /** Held by `pawl dev`. */
    devLock: inFolder('dev.lock'),
    devOffer: inFolder('dev.json'),
    state: inFolder('server.json'),
    database: inFolder('temporal.db'),
    log: inFolder('temporal.log'),
  };
}

export interface ServerState {
  address: string;
  /** Only the server of `pawl dev` has a web UI. */
  uiPort?: number;
  serverPid: number;
  /** The supervisor's. Commands of other versions read this file too, so its names stay. */
  keeperPid: number;
}

export type ServerFiles = ReturnType<typeof serverFiles>;

export function isDevRunning(env: NodeJS.ProcessEnv): boolean {
  const lock = tryLock(serverFiles(pawlHome(env)).devLock, 'shared');
  lock?.release();
  return !lock;
}

export function runningServer(files: ServerFiles): ServerState | undefined {
  const unheld = tryLock(files.supervisorLock);
  unheld?.release();
  try {
    return unheld ? undefined : (JSON.parse(readFileSync(files.state, 'utf8')) as ServerState);
  } catch {
    return undefined;
  }
}

/** Without these, the server's own throttles cost 200 ms a step and stretch a 200 ms retry delay to a second. */
export const tunedSettings = {
  'history.transferProcessorMaxPollRPS': 2000,
  'history.timerProcessorMaxPollRPS': 2000,
  'history.timerProcessorMaxTimeShift': '20ms',
  'system.enableActivityEagerExecution': true,
  // Priority and fairness hold exactly only within one partition.
  'matching.enableFairness': true,
  'matching.numTaskqueueReadPartitions': 1,
  'matching.numTaskqueueWritePartitions': 1,
};

/** A local server is killed after seconds. Unless it notes its progress often, each start redoes the tasks of all before. */
const shortLivedSettings = {
  'history.transferProcessorUpdateAckInterval': '1s',
  'history.visibilityProcessorUpdateAckInterval': '1s',
};

export function devServerArgs({
  port,
  uiPort,
  database,
}: {
  port: number;
  uiPort?: number;
  database: string;
}): string[] {
  return [
    ['server', 'start-dev', '--ip', '127.0.0.1', '--port', String(port), '--log-level', 'error'],
    uiPort ? ['--ui-port', String(uiPort)] : ['--headless'],
    ['--db-filename', database, '--sqlite-pragma', 'journal_mode=WAL'],
    // A power cut may then undo Temporal's last writes. To the ledger, which is synced, that is a reset.
    ['--sqlite-pragma', 'synchronous=NORMAL'],
    ...Object.entries({ ...tunedSettings, ...shortLivedSettings }).map(([key, value]) => [
      '--dynamic-config-value',
      `${key}=${JSON.stringify(value)}`,
    ]),
  ].flat();
}

/**
 * A port that stays free. A connection that the listener closes first leaves it in TIME_WAIT for a minute, in which
 * Linux gives it to nobody who asks for any port, as Temporal does several times. Binding it by number still works.
 */
export async function freePort(): Promise<number> {
  const server = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(connect(port, '127.0.0.1').resume(), 'close');
  await once(server.close(), 'close');
  return port;
}

const SETTINGS_FRAME = 4;

/**
 * Waits until a gRPC server greets on the port, or `signal` fires. An open port proves less: it may be another
 * program's, and Temporal opens this one before others that it may fail to get.
 */
export async function untilServing(port: number, signal: AbortSignal): Promise<void> {
  for (; !signal.aborted; await sleep(10)) {
    const socket = connect(port, '127.0.0.1');
    const greeting = await new Promise<Buffer | undefined>((resolve) => {
      const giveUp = () => resolve(undefined);
      socket.on('data', resolve).on('error', giveUp).on('close', giveUp).setTimeout(500, giveUp);
    });
    socket.destroy();
    if (greeting?.[3] === SETTINGS_FRAME) return;
  }
}
