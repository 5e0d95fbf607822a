import {
  readCheckpoint,
  filesOf,
  isRunning,
  recordHostCleanup,
  runningTurnsOn,
  turnsByThreadUid,
  beginStartingServers,
  turnsStartingOn,
  turnsWithoutSlot,
  type Ledger,
  type Turn,
} from '../../ledger/index.ts';
import { isClone } from '../../protocol/events.ts';
import { isAwaitingSetup, type Placement } from '../../protocol/hosts.ts';
import type { Toolbox } from '../../tools/index.ts';
import { sandboxIdOf, type Workspaces } from '../../workspace/index.ts';
import type { ActivityMonitor } from '../monitor.ts';
import type { CheckWatch } from './check-watch.ts';
import type { DiffSaver } from './diff-saver.ts';

/** How long a turn without a slot keeps its processes: a minute, with the default lease. */
const IDLE_LEASES = 12;

interface HostedTurnsParts {
  ledger: Ledger;
  monitor: ActivityMonitor;
  toolbox: Toolbox;
  workspaces: Workspaces;
  diffs: DiffSaver;
  checks: CheckWatch;
  leaseMs: number;
}

/** Watches the turns whose files are on this host, and does the host's part when one ends, whoever ends it. */
export class HostedTurns {
  readonly #parts: HostedTurnsParts;
  readonly #unwatch = new Map<string, () => void>();
  readonly #cleaningUp = new Set<string>();
  /** By the id of a root turn. Its sub-agents share its sandbox, and end before it. */
  readonly #sandboxIds = new Map<string, string>();
  readonly #sweeper: NodeJS.Timeout;

  constructor(parts: HostedTurnsParts) {
    this.#parts = parts;
    this.#sweeper = setInterval(() => parts.monitor.inBackground(this.#suspendIdle()), parts.leaseMs).unref();
  }

  /** Takes on the turns that an earlier worker of this host left. */
  async inherit(): Promise<void> {
    const {
      ledger,
      workspaces: { host },
      diffs,
    } = this.#parts;
    for (const turn of await runningTurnsOn(ledger, host.id)) {
      if (turn.placement.current?.hostQueue !== host.queue) continue;
      this.add(turn.id);
      diffs.schedule(turn.id);
    }
    for (const turn of await turnsStartingOn(ledger, host.queue)) this.add(turn.id);
  }

  /** What a turn's placement says of how this host runs it. */
  get traits(): Pick<Placement, 'hasStopHooks' | 'hasMcpServers' | 'leaseMs'> {
    const { toolbox, leaseMs } = this.#parts;
    return { hasStopHooks: toolbox.hooks.hasStop, hasMcpServers: toolbox.hasMcpServers, leaseMs };
  }

  /** The turn's tools. The ledger hears of MCP servers before they start, so that no end of the turn overlooks them. */
  async startTools(turn: Turn, signal: AbortSignal): ReturnType<Toolbox['of']> {
    const { ledger, toolbox, workspaces, leaseMs } = this.#parts;
    if (!toolbox.hasMcpServers) return toolbox.of(turn.id, signal);
    try {
      await beginStartingServers(ledger, turn, { hostQueue: workspaces.host.queue, leaseMs });
      // Not awaited: the turn must be watched while they start.
      return toolbox.of(turn.id, signal);
    } finally {
      this.add(turn.id);
    }
  }

  add(turnId: string): void {
    if (this.#unwatch.has(turnId)) return;
    const { ledger, monitor } = this.#parts;
    const look = () => monitor.inBackground(this.#look(turnId));
    this.#unwatch.set(turnId, ledger.watch({ topic: 'control', turnId }, look));
    look();
  }

  /** Removes the folders of idle threads, unless they hold the only copy of some work. */
  removeIdle(idleMs: number): Promise<void> {
    const { ledger, workspaces } = this.#parts;
    return workspaces.removeIdle(idleMs, async (threadUid) => {
      const turns = await turnsByThreadUid(ledger, threadUid);
      if (turns.some(isRunning)) return false;
      const last = turns.findLast(({ placement }) => placement.current);
      if (last?.placement.current?.hostId !== workspaces.host.id)
        return !isAwaitingSetup(last?.placement.current) && !turns.some(({ placement }) => placement.hasLostWork);
      if (!isClone(last.workspace)) return false;
      // Read without this worker's keys, which may have been replaced by the time that it is needed.
      if (!(await workspaces.isRestorable(filesOf(last), await readCheckpoint(ledger, last.threadId)))) return false;
      // That took a while, in which the thread may have been resumed.
      return (await turnsByThreadUid(ledger, threadUid)).length === turns.length;
    });
  }

  close(): void {
    clearInterval(this.#sweeper);
    for (const unwatch of this.#unwatch.values()) unwatch();
  }

  /** A turn that waits for an approval or the provider counts against no limit of its host, so it must not hold much. */
  async #suspendIdle(): Promise<void> {
    const { ledger, toolbox, workspaces, leaseMs } = this.#parts;
    if (![...this.#sandboxIds.values()].some((id) => toolbox.sandbox.isOpen(id))) return;
    // If the store is away, the host's lease ends the sandboxes.
    const waiting = await turnsWithoutSlot(ledger, workspaces.host.id, IDLE_LEASES * leaseMs).catch(() => []);
    const ids = waiting.flatMap((turnId) => this.#sandboxIds.get(turnId) ?? []);
    await Promise.all(ids.map((id) => toolbox.sandbox.suspend(id, 'the turn had been waiting for a long time')));
  }

  async #stopProcesses(turnId: string): ReturnType<Toolbox['endTurn']> {
    const { toolbox } = this.#parts;
    const sandboxId = this.#sandboxIds.get(turnId);
    const [sessions] = await Promise.all([toolbox.endTurn(turnId), sandboxId && toolbox.sandbox.stop(sandboxId)]);
    return sessions;
  }

  async #look(turnId: string): Promise<void> {
    const { ledger, workspaces, diffs, checks } = this.#parts;
    const turn = await ledger.throughOutage(() => ledger.turn(turnId));
    if (turn && !turn.parent && this.#unwatch.has(turnId)) this.#sandboxIds.set(turnId, sandboxIdOf(filesOf(turn)));
    const { id, queue } = workspaces.host;
    const isHere = turn?.placement.host === id || turn?.placement.startingOn?.hostQueue === queue;
    if (!turn || !isRunning(turn) || !isHere) {
      this.#unwatch.get(turnId)?.();
      this.#cleaningUp.delete(turnId);
      if (!this.#unwatch.delete(turnId)) return;
      const stopping = this.#stopProcesses(turnId);
      this.#sandboxIds.delete(turnId);
      checks.forget(turnId);
      await stopping;
      if (turn && !turn.parent) await workspaces.release(filesOf(turn));
    } else if (turn.lifecycle.closing?.host === 'asked' && !this.#cleaningUp.has(turnId)) {
      this.#cleaningUp.add(turnId);
      const sessions = await this.#stopProcesses(turnId);
      const diffProblem = await diffs.save(turnId);
      const check = await checks.verdictOn(turn);
      await ledger.throughOutage(() => recordHostCleanup(ledger, turnId, sessions, diffProblem, check));
    }
  }
}
