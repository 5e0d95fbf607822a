import { activityInfo } from '@temporalio/activity';
import {
  assertLive,
  filesOf,
  findLastTurn,
  hasLostWork,
  lastPlacement,
  placeTurn,
  readCheckpoint,
  settingsOf,
  type Ledger,
  type PreparedTurn,
  type Turn,
} from '../ledger/index.ts';
import {
  describeApprovals,
  describeEnvironment,
  describeSkills,
  instructionsFor,
  traitsOfModel,
  type Conversations,
  type Providers,
} from '../model/index.ts';
import type { Placement } from '../protocol/hosts.ts';
import { runtimeNote, type Prefix } from '../protocol/items.ts';
import type { CallKey } from '../protocol/workflow.ts';
import { writableRootsOf } from '../sandbox/index.ts';
import { allowsUnsandboxed, type Tool, type Toolbox } from '../tools/index.ts';
import {
  checkStartingFolder,
  checkWorkspace,
  readAgentsFiles,
  readSkills,
  repositoryRoot,
  realStartFolderOf,
  type Workspaces,
} from '../workspace/index.ts';
import type { IncomingCommits } from './delivery/incoming.ts';
import type { DiffSaver } from './host/diff-saver.ts';
import type { HostedTurns } from './host/hosted-turns.ts';
import type { TurnSlots } from './host/turn-slots.ts';
import type { ActivityMonitor } from './monitor.ts';
import { SerialQueues } from './serial.ts';

const DEFAULT_PRIORITY = 3;

export interface AcquiringParts {
  ledger: Ledger;
  monitor: ActivityMonitor;
  slots: TurnSlots;
  workspaces: Workspaces;
  toolbox: Toolbox;
  providers: Providers;
  conversations: Conversations;
  hostedTurns: HostedTurns;
  diffs: DiffSaver;
  incoming: IncomingCommits;
}

export interface Acquired {
  /** The queue for the turn's tools. */
  queue: string;
  /** After an environment's setup, the workflow must ask again. */
  setup?: { key: CallKey; summary: string; isOfEnvironment?: boolean };
}

/** Makes this host the turn's, before any token is spent. Null to ask elsewhere. */
export function createAcquireWorkspace(parts: AcquiringParts) {
  const { ledger, monitor, slots, workspaces, toolbox, providers, conversations, hostedTurns, diffs, incoming } = parts;
  const { host } = workspaces;
  const byThread = new SerialQueues();

  async function acquire(turnId: string, signal: AbortSignal): Promise<Acquired | null> {
    const liveTurn = async () => {
      const turn = await ledger.throughOutage(() => ledger.turn(turnId), signal);
      assertLive(turn);
      return turn;
    };
    const first = await liveTurn();
    await checkWorkspace(host, first.workspace);
    const { sandbox, environment } = settingsOf(first);
    // The worker that opened the turn may have another configuration.
    workspaces.environments.check(environment, first.workspace);
    await toolbox.checkSandbox(sandbox, workspaces.environments.sandboxOf(environment).allow_hosts);
    const priority = activityInfo().priority?.priorityKey || DEFAULT_PRIORITY;

    const prepareIfStillWanted = async () => {
      const turn = await liveTurn();
      // An attempt that Temporal gave up on must not take the turn from the host that got it since.
      const hasMoved =
        turn.placement.host !== host.id && turn.placement.current?.copy !== first.placement.current?.copy;
      if (hasMoved) return null;
      return prepareAndRecord(turn, signal).catch((error: unknown) => {
        workspaces.setups.release(filesOf(turn));
        throw error;
      });
    };
    try {
      // The slot is looked at only after earlier attempts have ended, or a turn could wait for the one that it holds.
      return await byThread.run(first.threadUid, async () => {
        const { placement, parent } = await liveTurn();
        const needsSlot = !parent && !(placement.hasSlot && placement.host === host.id);
        return needsSlot ? slots.take(priority, signal, prepareIfStillWanted) : prepareIfStillWanted();
      });
    } catch (error) {
      if (monitor.draining.aborted) return null;
      throw error;
    }
  }

  async function prepareAndRecord(turn: Turn, signal: AbortSignal): Promise<Acquired> {
    const known = {
      last: await ledger.throughOutage(() => lastPlacement(ledger, turn), signal),
      hasLostWork: await ledger.throughOutage(() => hasLostWork(ledger, turn.threadId), signal),
      readCheckpoint: () => ledger.throughOutage(() => readCheckpoint(ledger, turn.threadId, ledger.secrets), signal),
    };
    const { history, merged, notes, warnings } = await incoming.merge(turn, known, signal);
    const { restored, losses, leftOut = [], ...prepared } = await workspaces.prepare(filesOf(turn), history, signal);
    const placement = {
      ...prepared.placement,
      ...hostedTurns.traits,
    };
    notes.push(...(await incoming.checkDestination(turn, placement)));
    const context = await ledger.throughOutage(() => contextFor(turn, placement, leftOut, signal), signal);
    context.environment.push(...notes.map(runtimeNote));
    context.warnings.push(...warnings);

    const setup = await ledger
      .throughOutage(() => placeTurn(ledger, turn, { placement, restored, losses, merged, ...context }), signal)
      // Also if the turn was stopped meanwhile, since its MCP servers have started.
      .finally(() => hostedTurns.add(turn.id));
    if (restored !== undefined || merged) await diffs.save(turn.id);
    return { queue: host.queue, setup: setup ?? undefined };
  }

  /** What the model has not yet been told of its tools and its environment. */
  async function contextFor(
    turn: Turn,
    placement: Placement,
    leftOut: string[],
    signal: AbortSignal,
  ): Promise<Pick<PreparedTurn, 'prefix' | 'environment' | 'warnings'>> {
    const settings = settingsOf(turn);
    const policy = workspaces.policyOf({ ...filesOf(turn), placement }, settings.sandbox);
    const isStarting = !turn.lifecycle.hasStarted && !turn.parent;
    const obstacles = [...leftOut, ...(isStarting ? await checkStartingFolder(policy) : [])];
    const root = (await repositoryRoot(policy.workspace)) ?? policy.workspace;
    const folder = realStartFolderOf(policy) ?? policy.workspace;
    const { files, warnings } = await readAgentsFiles(root, folder, policy.hiddenPaths);
    const listed = await readSkills(root, folder, policy.hiddenPaths);
    const known = await conversations.of(turn);
    const offered = await hostedTurns.startTools(turn, signal);
    signal.throwIfAborted();

    const access = {
      ...policy,
      writableRoots: writableRootsOf(policy),
      unixSockets: await toolbox.sandbox.allowsUnixSockets(policy),
    };
    const text = [
      describeEnvironment(access, files),
      ...describeSkills(listed.skills),
      ...describeApprovals(settings, allowsUnsandboxed(host)),
    ].join('\n\n');
    return {
      prefix: await prefixFor(turn, known.prefix, offered.tools),
      environment: [
        ...(known.environment === text ? [] : [{ type: 'user', note: 'environment', text } as const]),
        ...obstacles.map(runtimeNote),
      ],
      warnings: [...obstacles, ...warnings, ...listed.warnings, ...offered.warnings],
    };
  }

  /**
   * A new prefix voids the provider's cache and the signatures of earlier reasoning. So a thread keeps the one that it has,
   * even one of an earlier release, until its model or its custom or MCP tools change.
   */
  async function prefixFor(turn: Turn, stored: Prefix | undefined, tools: Tool[]): Promise<Prefix[]> {
    const { provider, model } = settingsOf(turn);
    if (stored && toolbox.stillFits(stored.tools, tools)) {
      const ranBefore = ({ ordinal, placement }: Turn) => ordinal < turn.ordinal && placement.current;
      const before = (await findLastTurn(ledger, turn.threadId, ranBefore))?.lifecycle.settings;
      if (!before || (before.provider === provider && before.model === model)) return [];
    }
    const { editTools, specs } = toolbox.offer(tools, traitsOfModel(providers.get(provider), model).editTools);
    const prefix = { type: 'prefix', instructions: instructionsFor(editTools), tools: specs } as const;
    return JSON.stringify(prefix) === JSON.stringify(stored) ? [] : [prefix];
  }

  return (turnId: string) => monitor.run(turnId, (signal) => acquire(turnId, signal));
}
