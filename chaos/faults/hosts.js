import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LEASE_MS } from '../cluster.js';
import { now, unlessHung, until } from '../time.js';

/** Mostly the worker is back at once. Otherwise it stays away until its clones are restored elsewhere. */
const downtime = (random) => () => sleep(random.pick([0, 0, 4 * LEASE_MS]));

const onHost =
  (harm) =>
  async (fault, { cluster, random, alone }) => {
    const host = random.pick(cluster.hosts);
    return alone(host, async () => {
      await host.ready();
      Object.assign(fault, { at: now(), hostId: host.id });
      return unlessHung(`${fault.kind} of ${host.name}`, harm(host, random));
    });
  };

/** Arms a trap of `preload.js`, and waits until a worker has died in it. */
const crash = (fault, { cluster, alone }) =>
  alone(fault.kind, async () => {
    const trap = path.join(cluster.traps, fault.kind);
    fs.writeFileSync(`${trap}.armed`, '');
    await until(`a worker to reach ${fault.kind}`, () => (cluster.checkPreload(), fs.existsSync(`${trap}.sprung`)));
    const { home, ...details } = JSON.parse(fs.readFileSync(`${trap}.sprung`, 'utf8'));
    fs.rmSync(`${trap}.sprung`);
    Object.assign(fault, details, { hostId: cluster.hosts.find((host) => host.home === home).ids.get(details.pid) });
    return true;
  });

export const hostFaults = {
  kill: onHost(async (host, random) => (await host.end('SIGKILL', downtime(random))) === 'SIGKILL'),
  freeze: onHost((host, random) => host.freeze(random.pick([0.5, 2, 4]) * LEASE_MS)),
  drain: onHost(async (host, random) => (await host.end('SIGTERM', downtime(random))) === 0),
  'delete-disk': onHost(async (host) => {
    await host.end('SIGKILL', () => fs.promises.rm(host.home, { recursive: true, maxRetries: 10 }));
    return true;
  }),
  'crash-before-claim': crash,
  'crash-after-claim': crash,
  'crash-after-effect': crash,
  'crash-after-record': crash,
};
