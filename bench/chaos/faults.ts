// When each fault comes, and what it does to a host, a server, the model's stream or a turn.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fault as provider, partial, reply, type Reply } from 'pawl/testing';
import { inPool } from '../shared/async.ts';
import type { Options } from './checker/evidence.ts';
import type { Attempt, CrashPoint, Fault, HostFault, ServerFault, StreamFault } from './checker/faults.ts';
import { LEASE_MS, MAX_RETRIES, type Cluster } from './cluster.ts';
import type { Forge } from './forge.ts';
import type { Host } from './host.ts';
import type { Model, Parts } from './model.ts';
import type { Crash } from './preload.ts';
import { randomFor, type Random } from './random.ts';
import { now, PATIENCE_MS, retry, unlessHung, waitFor } from './timing.ts';
import type { Workload } from './workload.ts';

const FAULTS_AT_ONCE = 4;
const MOST_MISSES = 50;
const FEWEST_TURNS_A_MIX = 8;
const SHARE_OF_TURNS_A_MIX = 0.02;

type Targets = { cluster: Cluster; model: Model; workload: Workload; forge: Forge };
type Context = Targets & { random: Random };

/** The attempts that missed are logged too. */
export type FaultLog = { attempts: Fault[]; underWay: Set<string> };

const INJECTORS: Record<Fault['kind'], (context: Context) => Promise<Attempt>> = {
  kill: onHost('kill', (host, random) => host.stop('SIGKILL', () => downtime(random))),
  freeze: onHost('freeze', (host, random) => host.freeze(random.pick([0.3, 1.5, 2.5]) * LEASE_MS)),
  drain: onHost('drain', (host, random) => host.stop('SIGTERM', () => downtime(random))),
  'delete-disk': onHost('delete-disk', deleteDisk),
  'fill-disk': onHost('fill-disk', (host, random) => host.disk.fill(random.pick([0.3, 1.5]) * LEASE_MS)),
  'cut-off-temporal': onHost('cut-off-temporal', (host, random, { temporal }) => cutOff(host, temporal.port, random)),
  'cut-off-store': onHost('cut-off-store', (host, random) => cutOff(host, host.store.port, random)),
  'crash-before-claim': crashAt('crash-before-claim'),
  'crash-after-claim': crashAt('crash-after-claim'),
  'crash-after-effect': crashAt('crash-after-effect'),
  'crash-after-record': crashAt('crash-after-record'),
  // The first signal shuts the server down in order, and the second is a crash.
  'restart-temporal': restart('restart-temporal', 'temporal', ['SIGINT', 'SIGKILL']),
  'restart-postgres': restart('restart-postgres', 'postgres', ['SIGINT', 'SIGQUIT']),
  'restart-pgbouncer': restartPgBouncer,
  'cut-stream': onStream('cut-stream', cutShort),
  'slow-stream': onStream('slow-stream', (parts) => ({ ...reply(...parts), paceMs: 150 })),
  'throttle-429': onStream('throttle-429', tooMany),
  'throttle-5xx': onStream('throttle-5xx', serverError),
  'provider-down': onStream('provider-down', anyFailure),
  'lose-answer': loseAnswer,
  abort,
  terminate,
  reset,
};
const KINDS = Object.keys(INJECTORS) as Fault['kind'][];

/** These restart no process and hold up no host, so a long run has more of them. */
const CHEAP: Fault['kind'][] = [
  'cut-stream',
  'slow-stream',
  'throttle-429',
  'throttle-5xx',
  'abort',
  'terminate',
  'reset',
];

const LATER_ROUND = KINDS.flatMap((kind) => Array<Fault['kind']>(CHEAP.includes(kind) ? 6 : 1).fill(kind));

/** Round after round of every kind, each in an order of its own. After the first, a round has each cheap one many times. */
function schedule(seed: number, count: number): Fault['kind'][] {
  const kinds: Fault['kind'][] = [];
  for (let round = 0; kinds.length < count; round++) {
    kinds.push(...randomFor(seed, `round-${round}`).shuffled(round ? LATER_ROUND : KINDS));
  }
  return kinds;
}

/** Upgrades the cluster, and then spreads the faults over the turns. */
export async function injectFaults({ seed, turns, faults }: Options, targets: Targets, log: FaultLog): Promise<void> {
  await upgrade(turns, targets, log);
  const kinds = schedule(seed, faults);
  const before = Math.min(targets.workload.turns.size, turns);
  await inPool(faults, FAULTS_AT_ONCE, async (number) => {
    const kind = kinds[number]!;
    const name = `fault ${number} (${kind})`;
    const random = randomFor(seed, `fault-${number}`);
    const due = before + (number * (turns - before)) / faults;
    await waitFor(`the turns before ${name}`, () => targets.workload.turns.size >= due);
    log.underWay.add(name);
    for (let misses = 0; misses < MOST_MISSES; misses++) {
      await sleep(random.between(200, 1500));
      const attempt = await INJECTORS[kind]({ ...targets, random });
      log.attempts.push({ number, ...attempt, until: now() });
      if (attempt.tookPlace) return void log.underWay.delete(name);
    }
    throw new Error(`Gave up on ${name}, which missed ${MOST_MISSES} times.`);
  });
}

/**
 * Replaces one worker after another, with turns running on every mix of the two versions. No other fault comes
 * meanwhile, because a worker of the earlier release cannot start again once the store is migrated.
 */
async function upgrade(turns: number, { cluster, workload }: Targets, log: FaultLog): Promise<void> {
  const ended = () => [...workload.turns.values()].filter((turn) => turn.envelope ?? turn.trouble).length;
  log.underWay.add('the upgrade');
  for (const host of cluster.hosts) {
    const due = ended() + Math.max(FEWEST_TURNS_A_MIX, turns * SHARE_OF_TURNS_A_MIX);
    await waitFor(`the turns before the upgrade of ${host.name}`, () => ended() >= due);
    const [hostId, at] = [await host.ready(), now()];
    const tookPlace = await unlessHung(`the upgrade of ${host.name}`, host.upgrade());
    log.attempts.push({ kind: 'drain', isUpgrade: true, hostId, at, until: now(), tookPlace });
    await host.ready();
  }
  await cluster.upgradeClient();
  log.underWay.delete('the upgrade');
}

const locks = new Map<string, Promise<unknown>>();

/** Faults may overlap, but not two on the same thing. */
function exclusively(thing: string, inject: () => Promise<Attempt>): Promise<Attempt> {
  const attempt = (locks.get(thing) ?? Promise.resolve()).then(inject);
  locks.set(thing, attempt);
  return attempt;
}

function onHost(kind: HostFault, harm: (host: Host, random: Random, cluster: Cluster) => Promise<boolean>) {
  return ({ cluster, random }: Context) => {
    const host = random.pick(cluster.hosts);
    return exclusively(host.name, async () => {
      const hostId = await host.ready();
      const at = now();
      return { kind, at, hostId, tookPlace: await unlessHung(`${kind} of ${host.name}`, harm(host, random, cluster)) };
    });
  };
}

/** Mostly the worker is back at once. Otherwise it stays away until its clones are restored elsewhere. */
function downtime(random: Random) {
  return sleep(random.pick([0, 0, 2.5 * LEASE_MS]));
}

async function deleteDisk(host: Host): Promise<boolean> {
  await host.stop('SIGKILL', () => fs.promises.rm(host.home, { recursive: true, maxRetries: 10 }));
  return true;
}

function cutOff({ link }: Host, port: number, random: Random): Promise<boolean> {
  return link.cutOff(port, () => sleep(random.pick([0.25, 1.5, 2.5]) * LEASE_MS));
}

/** Arms a trap of `preload.ts`, and waits until a worker has died in it. */
function crashAt(kind: CrashPoint) {
  return ({ cluster }: Context) =>
    exclusively(kind, async () => {
      const trap = path.join(cluster.traps, kind);
      fs.writeFileSync(`${trap}.armed`, '');
      await waitFor(`${kind} (does preload.ts still fit the store's SQL?)`, () => fs.existsSync(`${trap}.sprung`));
      const crash = JSON.parse(fs.readFileSync(`${trap}.sprung`, 'utf8')) as Crash;
      fs.rmSync(`${trap}.sprung`);
      const hostId = cluster.hosts.find(({ ids }) => ids.has(crash.pid))?.ids.get(crash.pid) ?? 'unknown';
      return { kind, ...crash, hostId, tookPlace: true };
    });
}

function restart(kind: ServerFault, name: 'temporal' | 'postgres', signals: NodeJS.Signals[]) {
  return (context: Context) =>
    exclusively(name, async () => {
      const [at, signal] = [now(), context.random.pick(signals)];
      await bounce(name, signal, context);
      return { kind, at, signal, tookPlace: true };
    });
}

/** It is a fault of the one host behind it. In session mode it never shuts down in order, so it is killed. */
function restartPgBouncer(context: Context): Promise<Attempt> {
  const host = context.cluster.hosts.find(({ store }) => store === context.cluster.pgbouncer)!;
  return exclusively(host.name, async () => {
    const [hostId, at] = [await host.ready(), now()];
    await bounce('pgbouncer', 'SIGKILL', context);
    return { kind: 'restart-pgbouncer', at, hostId, tookPlace: true };
  });
}

async function bounce(
  name: 'temporal' | 'postgres' | 'pgbouncer',
  signal: NodeJS.Signals,
  { cluster, random }: Context,
) {
  await unlessHung(`${name} to stop`, cluster[name].stop(signal));
  await sleep(random.pick([0, 0.2, 1.5]) * LEASE_MS);
  await cluster[name].start();
}

/** Replaces the next answers of whichever turn asks next. */
function onStream(kind: StreamFault, answer: (parts: Parts, random: Random) => Reply) {
  return ({ model: { arrivals, overrides }, random }: Context) => {
    // An outage lasts as long as the turn, so only the budget ends the requests.
    let left = kind === 'provider-down' ? Infinity : random.between(1, MAX_RETRIES);
    const struck = new Promise<Attempt>((resolve) => {
      arrivals.on('request', function strike(turnId) {
        if (overrides.has(turnId)) return;
        arrivals.off('request', strike);
        overrides.set(turnId, (parts) => {
          if (--left === 0) overrides.delete(turnId);
          return answer(parts, random);
        });
        resolve({ kind, at: now(), turnId, tookPlace: true });
      });
    });
    return unlessHung(`a request for ${kind}`, struck);
  };
}

/** Some calls arrive whole, and the next part does not. */
function cutShort(parts: Parts, random: Random): Reply {
  const whole = random.between(0, parts.length - 1);
  return random.pick([provider.cut, provider.endEarly])(...parts.slice(0, whole), partial(parts[whole]!));
}

function tooMany(): Reply {
  return provider.status(429, {}, { 'retry-after-ms': '300' });
}

function serverError(_parts: Parts, random: Random): Reply {
  return provider.status(random.pick([500, 502, 503]));
}

function anyFailure(parts: Parts, random: Random): Reply {
  return random.pick([cutShort, serverError, tooMany])(parts, random);
}

async function loseAnswer({ forge }: Context): Promise<Attempt> {
  const lost = await unlessHung('a write to the forge', forge.loseNextAnswer());
  return { kind: 'lose-answer', at: now(), ...lost, tookPlace: true };
}

const WHILE_RUNNING = ['request', 'TurnStarted', 'ToolCallBegin', 'ToolCallBegin'] as const;
type Moment = (typeof WHILE_RUNNING)[number] | 'TurnComplete';

/** Waits for the next turn to reach one of these moments. */
async function nextTurnAt(moments: readonly Moment[], { model, workload, random }: Context) {
  const moment = random.pick(moments);
  const source = moment === 'request' ? model.arrivals : workload.events;
  const [turnId] = (await once(source, moment, { signal: AbortSignal.timeout(PATIENCE_MS) })) as [string];
  await sleep(random.pick([0, 20, 200]));
  return { at: now(), turnId, moment };
}

/** False if the turn got to its own end first. */
async function isAbortedAs(reason: string, turnId: string, { workload }: Context): Promise<boolean> {
  const turn = workload.turns.get(turnId)!;
  await waitFor(`the end of ${turnId}`, () => turn.envelope ?? turn.trouble).catch(() => {});
  return turn.envelope?.type === 'TurnAborted' && turn.envelope.reason === reason;
}

async function abort(context: Context): Promise<Attempt> {
  const target = await nextTurnAt(WHILE_RUNNING, context);
  const handle = context.cluster.client.get(target.turnId);
  await retry(() => handle.abort());
  const acknowledgedAt = now();
  const { lastSeq } = await retry(() => handle.status());
  const tookPlace = await isAbortedAs('interrupted', target.turnId, context);
  return { kind: 'abort', ...target, acknowledgedAt, lastSeq, tookPlace };
}

async function terminate(context: Context): Promise<Attempt> {
  const target = await nextTurnAt(WHILE_RUNNING, context);
  try {
    await context.cluster.temporal.client.workflow.getHandle(target.turnId).terminate();
  } catch (error) {
    return { kind: 'terminate', ...target, refusal: String(error), tookPlace: false };
  }
  return { kind: 'terminate', ...target, tookPlace: await isAbortedAs('terminated', target.turnId, context) };
}

/** Back to any earlier workflow task, so that the activities after it are asked for again. */
async function reset(context: Context): Promise<Attempt> {
  const target = await nextTurnAt([...WHILE_RUNNING, 'TurnComplete'], context);
  const { client } = context.cluster.temporal;
  try {
    const { events } = await client.workflow.getHandle(target.turnId).fetchHistory();
    const tasks = (events ?? []).filter((event) => event.workflowTaskCompletedEventAttributes);
    await client.workflowService.resetWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: target.turnId },
      workflowTaskFinishEventId: context.random.pick(tasks).eventId,
      requestId: randomUUID(),
    });
  } catch (error) {
    return { kind: 'reset', ...target, refusal: String(error), tookPlace: false };
  }
  return { kind: 'reset', ...target, tookPlace: true };
}
