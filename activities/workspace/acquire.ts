import { activityInfo } from '@temporalio/activity';
import { describeApprovals, describeEnvironment, INSTRUCTIONS } from '../../model/index.ts';
import type { Item, UserMessage } from '../../protocol/items.ts';
import {
  enterSetup,
  isLive,
  lastPlace,
  settingsOf,
  startTurn,
  waitOnCalls,
  type Turn,
  type TurnTransaction,
} from '../../store/index.ts';
import { specOf } from '../../tools/index.ts';
import { readAgentsFiles, repositoryRoot } from '../../workspace/index.ts';
import { TurnStopped } from '../failures.ts';
import { checkSandbox, checkWorkspace } from '../host/limits.ts';
import { oversee } from '../oversight.ts';
import type { Runtime } from '../runtime.ts';
import { noteRestore } from './restore-notice.ts';

const DEFAULT_PRIORITY = 3;

export interface Acquired {
  /** The queue for the turn's tools. */
  queue: string;
  setup?: NonNullable<Turn['dueSetup']>;
}

/** Makes this host the turn's, before any token is spent. Null to ask elsewhere. */
export function acquireWorkspace(runtime: Runtime, turnId: string): Promise<Acquired | null> {
  const { store, host, seats, draining } = runtime;
  async function liveTurn(signal: AbortSignal) {
    const turn = await store.throughOutage(() => store.turn(turnId), signal);
    if (!turn?.settings || !isLive(turn)) throw new TurnStopped();
    return { ...turn, settings: turn.settings };
  }

  return oversee(runtime, turnId, { heartbeatMs: 1000, drain: draining }, async (signal) => {
    const { settings, workspace, place, threadUid } = await liveTurn(signal);
    checkSandbox(host, settings.sandbox);
    checkWorkspace(host, workspace);
    await runtime.sandbox.probe(settings.sandbox, runtime.config.sandbox.allow_hosts);
    const priority = activityInfo().priority?.priorityKey || DEFAULT_PRIORITY;
    async function moveIn() {
      const turn = await liveTurn(signal);
      // An attempt that Temporal gave up on must not take the turn from the host that got it since.
      if (turn.host !== host.id && turn.place?.copy !== place?.copy) return null;
      return { queue: host.queue, setup: (await settleIn(runtime, turn, signal)) ?? undefined };
    }
    try {
      // The seat is looked at only after earlier attempts have ended, or a turn could wait for the one that it holds.
      return await runtime.oneAtATime(threadUid, async () => {
        const { isSeated, host: current, parent } = await liveTurn(signal);
        // A sub-agent shares its parent's seat.
        return parent || (isSeated && current === host.id) ? moveIn() : seats.enter(priority, signal, moveIn);
      });
    } catch (error) {
      if (draining.aborted) return null;
      throw error;
    }
  });
}

async function settleIn(runtime: Runtime, turn: Turn, signal: AbortSignal): Promise<Turn['dueSetup']> {
  const { store, host, config, workspaces, hooks } = runtime;
  const last = await store.throughOutage(() => lastPlace(store.db, turn), signal);
  const { place, restored } = await workspaces.prepare(turn, last, signal);
  place.hasStopHooks = hooks.hasStop;
  place.hasMcpServers = Object.keys(config.mcp_servers).length > 0;
  place.setUpWith = restored === undefined && last?.hostId === host.id ? last.setUpWith : undefined;
  const { prefix, environment, warnings } = await store.throughOutage(
    () => contextFor(runtime, { ...turn, place }, signal),
    signal,
  );
  const record = async (tx: TurnTransaction) => {
    if (!isLive(tx.turn)) throw new TurnStopped();
    if (tx.turn.place?.copy !== turn.place?.copy) throw new Error('another host has taken the workspace meanwhile');
    Object.assign(tx.turn, { place, host: host.id, isSeated: !turn.parent });
    const { setup } = settingsOf(turn);
    // An inherited setup is not repeated on files that already have it.
    const isAskedFor = !tx.turn.started && (turn.options.setup !== undefined || place.setUpWith !== setup);
    if (setup && (isAskedFor || restored !== undefined)) await enterSetup(tx, setup);
    if (!tx.turn.started) {
      await startTurn(tx, [...prefix, ...environment]);
      for (const message of warnings) tx.emit({ type: 'Warning', message });
    } else if (place.path !== turn.place?.path) {
      tx.turn.inbox.push(...environment);
    }
    if (restored !== undefined) await noteRestore(tx, restored);
    await waitOnCalls(tx);
    tx.alert();
    return tx.turn.dueSetup;
  };
  // Also if the turn was stopped meanwhile, since its MCP servers have started.
  const due = await store
    .throughOutage(() => store.update(turn.id, record), signal)
    .finally(() => runtime.tenants.add(turn.id));
  if (restored !== undefined) await runtime.diffs.save(turn.id);
  return due;
}

/** What the model must be told before the prompt. A thread hears each thing once, so that its prefix stays the same. */
async function contextFor({ conversations, toolbox, workspaces, host }: Runtime, turn: Turn, signal: AbortSignal) {
  const policy = workspaces.policyOf(turn);
  const root = (await repositoryRoot(policy.workspace)) ?? policy.workspace;
  const { files, warnings } = await readAgentsFiles(root, policy.workspace, policy.hiddenPaths);
  const known = await conversations.of(turn);
  const offered = await toolbox.of(turn.id, signal);
  signal.throwIfAborted();
  const tools = offered.tools.map(specOf);
  const text = [describeEnvironment(policy, files), ...describeApprovals(turn, host)].join('\n\n');
  const hasSameTools = JSON.stringify(known.prefix?.tools) === JSON.stringify(tools);
  const prefix: Item[] = hasSameTools ? [] : [{ type: 'prefix', instructions: INSTRUCTIONS, tools }];
  const environment: UserMessage[] = known.environment === text ? [] : [{ type: 'user', note: 'environment', text }];
  return { prefix, environment, warnings: [...warnings, ...offered.warnings] };
}
