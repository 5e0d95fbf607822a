import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

/** The files through which the commands of one PAWL_HOME share a server. */
export function serverFiles(home: string) {
  const inFolder = (name: string) => path.join(home, 'local', name);
  return {
    /** Every command holds it shared. Whoever gets it exclusively knows that none is left. */
    usersLock: inFolder('users.lock'),
    /** Held by the supervisor for as long as the server may be running. */
    supervisorLock: inFolder('keeper.lock'),
    /** Lets one command at a time look for the server or start it. */
    startLock: inFolder('start.lock'),
    /** Held by `pawl dev`. */
    devLock: inFolder('dev.lock'),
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

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

export async function untilOpen(port: number): Promise<void> {
  for (; ; await sleep(10)) {
    const socket = connect(port, '127.0.0.1');
    const isOpen = await once(socket, 'connect').catch(() => false);
    socket.destroy();
    if (isOpen) return;
  }
}
