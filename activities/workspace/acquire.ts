import { activityInfo } from '@temporalio/activity';
import type { Item, UserMessage } from '../../protocol/items.ts';
import { lastPlace } from '../../store/admission.ts';
import { startTurn } from '../../store/opening.ts';
import { isLive, type Turn } from '../../store/turn.ts';
import { TurnStopped } from '../failures.ts';
import { checkSandbox, checkWorkspace } from '../host/limits.ts';
import { oversee } from '../oversight.ts';
import { readAgentsFiles } from '../prompt/agents-files.ts';
import { describeEnvironment } from '../prompt/environment.ts';
import { INSTRUCTIONS } from '../prompt/instructions.ts';
import type { Runtime } from '../runtime.ts';
import { noteRestore } from './restore-notice.ts';
import { repositoryRoot } from './snapshots.ts';

const DEFAULT_PRIORITY = 3;

/** Makes this host the turn's, before any token is spent. Returns the queue for its tools, or null to ask elsewhere. */
export function acquireWorkspace(runtime: Runtime, turnId: string): Promise<string | null> {
  const { store, host, seats, draining } = runtime;
  async function liveTurn(signal: AbortSignal) {
    const turn = await store.throughOutage(() => store.turn(turnId), signal);
    if (!turn?.settings || !isLive(turn)) throw new TurnStopped();
    return { ...turn, settings: turn.settings };
  }

  return oversee(runtime, turnId, { heartbeatMs: 1000, drain: draining }, async (signal) => {
    const { settings, workspace, isSeated, host: current, threadUid } = await liveTurn(signal);
    checkSandbox(host, settings.sandbox);
    checkWorkspace(host, workspace);
    await runtime.sandbox.probe(settings.sandbox);
    const moveIn = () => runtime.oneAtATime(threadUid, async () => settleIn(runtime, await liveTurn(signal), signal));
    const priority = activityInfo().priority?.priorityKey || DEFAULT_PRIORITY;
    try {
      await (isSeated && current === host.id ? moveIn() : seats.enter(priority, signal, moveIn));
      return host.queue;
    } catch (error) {
      if (draining.aborted) return null;
      throw error;
    }
  });
}

async function settleIn(runtime: Runtime, turn: Turn, signal: AbortSignal): Promise<void> {
  const { store, host, workspaces } = runtime;
  const { place, restored } = await workspaces.prepare(turn, await lastPlace(store.db, turn), signal);
  const { prefix, environment, warnings } = await contextFor(runtime, { ...turn, place });
  await store.update(turn.id, async (tx) => {
    if (!isLive(tx.turn)) throw new TurnStopped();
    if (tx.turn.place?.copy !== turn.place?.copy) throw new Error('another host has taken the workspace meanwhile');
    Object.assign(tx.turn, { place, host: host.id, isSeated: true });
    if (!tx.turn.started) {
      await startTurn(tx, [...prefix, ...environment]);
      for (const message of warnings) tx.emit({ type: 'Warning', message });
    } else if (place.path !== turn.place?.path) {
      tx.turn.inbox.push(...environment);
    }
    if (restored !== undefined) await noteRestore(tx, restored);
    tx.waitOn('worker');
    tx.alert();
  });
  runtime.tenants.add(turn.id);
  if (restored !== undefined) await runtime.diffs.save(turn.id);
}

/** What the model must be told before the prompt. A thread hears each thing once, so that its prefix stays the same. */
async function contextFor({ conversations, toolbox, workspaces }: Runtime, turn: Turn) {
  const policy = workspaces.policyOf(turn);
  const root = (await repositoryRoot(policy.workspace)) ?? policy.workspace;
  const { files, warnings } = await readAgentsFiles(root, policy.workspace, policy.hiddenPaths);
  const known = await conversations.of(turn);
  const tools = toolbox.specs();
  const text = describeEnvironment(policy, files);
  const hasSameTools = JSON.stringify(known.prefix?.tools) === JSON.stringify(tools);
  const prefix: Item[] = hasSameTools ? [] : [{ type: 'prefix', instructions: INSTRUCTIONS, tools }];
  const environment: UserMessage[] = known.environment === text ? [] : [{ type: 'user', note: 'environment', text }];
  return { prefix, environment, warnings };
}
