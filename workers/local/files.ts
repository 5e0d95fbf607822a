import path from 'node:path';

/** The files through which the commands of one PAWL_HOME share a server. */
export function serverFiles(home: string) {
  const inFolder = (name: string) => path.join(home, 'local', name);
  return {
    /** Every command holds it shared. Whoever gets it exclusively knows that none is left. */
    usersLock: inFolder('users.lock'),
    /** Held by the keeper for as long as the server may be running. */
    keeperLock: inFolder('keeper.lock'),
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
  keeperPid: number;
}
