// Holds a turn to its limits, by ending the command that takes it past one. It runs in the supervisor process.
import { freemem } from 'node:os';
import { Cgroup } from './cgroup.ts';
import { DiskMeter } from './disk.ts';
import { monotonicMs } from './lease.ts';
import { reasonFor, type Breach, type WatchSpec } from './limits.ts';
import type { Argv } from './messages.ts';
import { signalProcess } from './processes.ts';
import { bytesOf, filesBeingWritten, newestPid, proportionalBytes, residentBytes, sum, writtenBytes } from './usage.ts';

/** What the watch needs of a sandbox. Commands go by their numbers. */
interface Watched {
  processes(): { pid: number; command: number }[];
  /** Those that have yet to exit, oldest first. */
  running(): number[];
  /** Kills all that the command started, and resolves when that is gone. */
  kill(command: number, reason: string): Promise<void>;
}

type ByCommand<Value> = Map<number, Value>;

const MB = 1024 ** 2;
/** How often the machine's counters are read. A turn's own are read when those say that it may be past a limit. */
const GLANCE_MS = 50;
/** Counters can hide one turn's rise behind another's fall, so a turn is looked at and measured this often anyway. */
const LOOK_MS = 1000;
const MEASURE_MS = 30_000;
/** These routine checks slow down rather than take more than this part of a core, for all turns together. */
const ROUTINE_SHARE = 0.02;
/** What a turn that is past its disk limit may still write, so that it can look around and remove things. */
const SLACK_BYTES = MB;
/** Kept for the store, however many turns are each within their limit. */
const RESERVE_BYTES = 256 * MB;
const BULK_BYTES = 16 * MB;
const PAUSE_AFTER_MS = 100;

// Should the machine run out before the watch acts, the score has the kernel take these processes and not the worker.
const CONFINE = `{ ulimit -f "$1"; echo 500 > /proc/self/oom_score_adj; echo $$ > "$2"; } 2> /dev/null; shift 2; exec "$@"`;

const isLinux = process.platform === 'linux';
const awake = new Set<LimitWatch>();
let ticker: NodeJS.Timeout | undefined;

const machineNow = () => ({ pid: newestPid(), free: freemem() });
const nextRoutine = (leastMs: number, costMs: number) =>
  monotonicMs() + Math.max(leastMs, (costMs * awake.size) / ROUTINE_SHARE);

/** One timer serves all turns, and there is none while no turn has a process. */
function tick(): void {
  const machine = machineNow();
  for (const watch of awake) watch.glance(machine);
  ticker = awake.size > 0 ? setTimeout(tick, GLANCE_MS).unref() : undefined;
}

export class LimitWatch {
  readonly disk: DiskMeter;
  readonly #spec: WatchSpec;
  readonly #watched: Watched;
  readonly #cgroup: Cgroup | undefined;
  #isClosed = !isLinux;

  // As of the last look.
  #machine = { pid: 0, free: 0 };
  #counts: ByCommand<number> = new Map();
  #memory: ByCommand<number> = new Map();
  #lookAt = 0;
  #isLooking = false;
  #sharesRestUntil = 0;

  // As of the last measurement. A ceiling is the limit, or a little more than the turn has while it is past that.
  #used = 0;
  #ceiling: { disk: number; tmpfs: number };
  #written: ByCommand<number> = new Map();
  #measureAt = monotonicMs() + MEASURE_MS;
  #measuring: Promise<void> | undefined;

  constructor(spec: WatchSpec, watched: Watched) {
    this.#spec = spec;
    this.#watched = watched;
    this.disk = new DiskMeter(spec.folders);
    this.#ceiling = { disk: spec.diskBytes, tmpfs: spec.memoryBytes };
    this.#cgroup = spec.cgroup ? Cgroup.make(spec.cgroup, spec) : undefined;
  }

  /** The program, under what the kernel can enforce on it and on all that it starts. */
  confine(argv: Argv): Argv {
    const blocks = String(Math.ceil(this.#spec.largestFileBytes / 512));
    return isLinux ? ['/bin/sh', '-c', CONFINE, 'sh', blocks, this.#cgroup?.entrance ?? '/dev/null', ...argv] : argv;
  }

  /** A command starts. The watch sleeps again once the turn has no process. */
  wake(): void {
    if (this.#isClosed || awake.has(this)) return;
    this.#machine = machineNow();
    this.#lookAt = monotonicMs() + LOOK_MS;
    awake.add(this);
    ticker ??= setTimeout(tick, GLANCE_MS).unref();
  }

  /** A command has exited. If it passed a limit too quickly to be seen, it is still killed before this resolves. */
  async settle(command: number): Promise<void> {
    if (this.#isClosed) return;
    if (this.#cgroup?.hasKilled()) return this.#kill(command, 'memory');
    // A raised ceiling must come down with what the command has removed.
    const { diskBytes, memoryBytes } = this.#spec;
    const isDue = () => this.#mayBeFull() || this.#ceiling.disk > diskBytes || this.#ceiling.tmpfs > memoryBytes;
    while (this.#measuring && isDue()) await this.#measuring;
    if (isDue()) await this.#checkDisk(command);
  }

  /** Before the sandbox's processes are ended. */
  stop(): void {
    this.#isClosed = true;
    awake.delete(this);
  }

  /** Once they are gone. */
  release(): void {
    this.#cgroup?.remove();
  }

  glance(machine: { pid: number; free: number }): void {
    const started = machine.pid - this.#machine.pid;
    const isDue =
      monotonicMs() >= this.#lookAt ||
      started < 0 ||
      started > this.#spec.maxProcesses - total(this.#counts) ||
      // Half, because the kernel's count of free memory lags.
      this.#machine.free - machine.free > (this.#spec.memoryBytes - total(this.#memory)) / 2;
    if (isDue && !this.#isLooking) {
      [this.#isLooking, this.#machine] = [true, machine];
      void this.#look().finally(() => (this.#isLooking = false));
    }
    if (!this.#measuring && (this.#mayBeFull() || monotonicMs() >= this.#measureAt)) void this.#checkDisk();
  }

  #pids(): ByCommand<number[]> {
    const pids = new Map(this.#watched.running().map((command) => [command, [] as number[]]));
    for (const { pid, command } of this.#watched.processes()) {
      if (!pids.get(command)?.push(pid)) pids.set(command, [pid]);
    }
    return pids;
  }

  async #look(): Promise<void> {
    const [startedAt, pids] = [monotonicMs(), this.#pids()];
    const [countsBefore, memoryBefore] = [this.#counts, this.#memory];
    if (pids.size === 0 && !this.#mayBeFull()) awake.delete(this);
    this.#counts = mapValues(pids, ({ length }) => length);
    const forker = offenderOf(this.#counts, countsBefore, this.#spec.maxProcesses);
    if (forker !== undefined) {
      // A stopped process cannot fork, whereas a killed one makes room for its siblings to.
      for (const pid of pids.get(forker) ?? []) signalProcess(pid, 'SIGSTOP');
      return this.#kill(forker, 'processes');
    }

    const resident = mapValues(pids, (each) => sum(each.map(residentBytes)));
    this.#lookAt = nextRoutine(LOOK_MS, monotonicMs() - startedAt);
    if (this.#cgroup?.hasKilled()) return this.#kill(largest(memoryBefore) ?? largest(resident), 'memory');
    const memory = total(resident) > this.#spec.memoryBytes ? await this.#sharesOf(pids) : resident;
    if (!memory) return void (this.#lookAt = this.#sharesRestUntil);
    this.#memory = memory;
    return this.#kill(offenderOf(memory, memoryBefore, this.#spec.memoryBytes), 'memory');
  }

  /** Memory with each shared page counted once. Undefined if that has only just been read. */
  async #sharesOf(pids: ByCommand<number[]>): Promise<ByCommand<number> | undefined> {
    const startedAt = monotonicMs();
    if (startedAt < this.#sharesRestUntil) return undefined;
    const read = async () => {
      const shares: ByCommand<number> = new Map();
      for (const [command, each] of pids) shares.set(command, sum(await Promise.all(each.map(proportionalBytes))));
      return shares;
    };
    const shares = await read();
    this.#sharesRestUntil = monotonicMs() + Math.min(LOOK_MS, 2 * (monotonicMs() - startedAt));
    // Shares shift while they are read, as processes come and go. Only an excess that is seen twice is one.
    return total(shares) > this.#spec.memoryBytes ? read() : shares;
  }

  #mayBeFull(): boolean {
    if (this.#isClosed) return false;
    const { disk } = this;
    return (
      disk.atMost() > this.#ceiling.disk ||
      disk.inMemory() > this.#ceiling.tmpfs ||
      (disk.free < RESERVE_BYTES && disk.unaccounted > BULK_BYTES)
    );
  }

  #checkDisk(exited?: number): Promise<void> {
    return (this.#measuring = this.#judgeDisk(exited).finally(() => (this.#measuring = undefined)));
  }

  async #judgeDisk(exited: number | undefined): Promise<void> {
    const [pids, usedBefore, writtenBefore] = [this.#pids(), this.#used, this.#written];
    const newest = this.#watched.running().at(-1) ?? Math.max(...pids.keys());
    this.#written = mapValues(pids, (each) => sum(each.map(writtenBytes)));
    // `fallocate` and writes to a tmpfs do not count as written, but their file is open and fresh.
    const isFresh = (mtimeMs: number) => mtimeMs > Date.now() - LOOK_MS;
    const blame = mapValues(pids, (each, command) =>
      Math.max(
        (this.#written.get(command) ?? 0) - (writtenBefore.get(command) ?? 0),
        ...each.flatMap(filesBeingWritten).map(({ stats }) => (isFresh(stats.mtimeMs) ? bytesOf(stats) : 0)),
      ),
    );
    const mayBeFull = this.#mayBeFull();
    const writers = mayBeFull ? [...pids].filter(([command]) => (blame.get(command) ?? 0) > BULK_BYTES) : [];
    await this.#measure(
      pids,
      writers.flatMap(([, each]) => each),
    );

    const growth = this.#used - usedBefore;
    const breach = this.#breachOfDisk(growth);
    if (breach) {
      const suspect = largest(blame);
      const isClear = suspect !== undefined && (blame.get(suspect) ?? 0) >= growth / 2;
      // A routine measurement may find what an earlier turn left in HOME, for which no command is to blame.
      await this.#kill(isClear ? suspect : (exited ?? (mayBeFull ? newest : undefined)), breach);
      await this.#measure(this.#pids(), []);
    }
    const ceilingFor = (limit: number, ceiling: number, used: number) =>
      Math.max(limit, Math.min(breach ? Infinity : ceiling, used + SLACK_BYTES));
    this.#ceiling = {
      disk: ceilingFor(this.#spec.diskBytes, this.#ceiling.disk, this.#used),
      tmpfs: ceilingFor(this.#spec.memoryBytes, this.#ceiling.tmpfs, this.disk.inMemory()),
    };
  }

  /** Fast `writers` would go on filling the disk while a large tree is added up, and so are paused. */
  async #measure(pids: ByCommand<number[]>, writers: number[]): Promise<void> {
    const startedAt = monotonicMs();
    let paused: number[] = [];
    const timer = setTimeout(() => (paused = writers.filter((pid) => signalProcess(pid, 'SIGSTOP'))), PAUSE_AFTER_MS);
    this.#used = await this.disk.measure([...pids.values()].flat().flatMap(filesBeingWritten));
    clearTimeout(timer);
    for (const pid of paused) signalProcess(pid, 'SIGCONT');
    this.#measureAt = nextRoutine(MEASURE_MS, monotonicMs() - startedAt);
  }

  #breachOfDisk(growth: number): Breach | undefined {
    if (this.#used > this.#ceiling.disk) return 'disk';
    if (this.disk.inMemory() > this.#ceiling.tmpfs) return 'tmpfs';
    return this.disk.free < RESERVE_BYTES && growth > BULK_BYTES ? 'reserve' : undefined;
  }

  async #kill(command: number | undefined, breach: Breach): Promise<void> {
    if (command === undefined || this.#isClosed) return;
    await this.#watched.kill(command, reasonFor(breach, this.#spec));
    this.#lookAt = 0;
  }
}

const total = (amounts: ByCommand<number>) => sum([...amounts.values()]);

const mapValues = <From, To>(from: ByCommand<From>, change: (value: From, command: number) => To): ByCommand<To> =>
  new Map([...from].map(([command, value]) => [command, change(value, command)]));

/** Of equals, the newest. */
const largest = (amounts: ByCommand<number>): number | undefined =>
  [...amounts].toSorted(([a, ofA], [b, ofB]) => ofA - ofB || a - b).at(-1)?.[0];

/** Not a server that has long had its share, but the command whose growth took the turn over, if ending it is enough. */
function offenderOf(now: ByCommand<number>, before: ByCommand<number>, limit: number): number | undefined {
  const excess = total(now) - limit;
  if (excess <= 0) return undefined;
  const enough = new Map([...now].filter(([, amount]) => amount >= excess));
  return largest(mapValues(enough, (amount, command) => amount - (before.get(command) ?? 0))) ?? largest(now);
}
