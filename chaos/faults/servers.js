import { setTimeout as sleep } from 'node:timers/promises';
import { LEASE_MS } from '../cluster.js';
import { now, persistently, unlessHung } from '../time.js';

const restart =
  (name, signals) =>
  (fault, { cluster, random, alone }) =>
    alone(name, async () => {
      Object.assign(fault, { at: now(), signal: random.pick(signals) });
      await unlessHung(`${name} to stop`, cluster[name].stop(fault.signal));
      await sleep(random.pick([0, 0.3, 2]) * LEASE_MS);
      await persistently(cluster[name].start);
      return true;
    });

/** Each is shut down in order, or crashes. */
export const serverFaults = {
  'restart-temporal': restart('temporal', ['SIGINT', 'SIGKILL']),
  'restart-postgres': restart('postgres', ['SIGINT', 'SIGQUIT']),
};
