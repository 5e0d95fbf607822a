import type { Item } from '../../protocol/items.ts';
import { pairCalls, startTurn } from '../../store/lifecycle.ts';
import { isLive, type Turn } from '../../store/turn.ts';
import { TurnStopped } from '../failures.ts';
import { oversee, withHeartbeat } from '../oversight.ts';
import { readAgentsFiles } from '../prompt/agents-files.ts';
import { describeEnvironment } from '../prompt/environment.ts';
import { INSTRUCTIONS } from '../prompt/instructions.ts';
import type { Runtime } from '../runtime.ts';
import { repositoryRoot } from './snapshots.ts';

const HEARTBEAT_MS = 1000;

/** Makes this host the turn's, before any token is spent. Returns the queue on which the turn's tools run. */
export function acquireWorkspace(runtime: Runtime, turnId: string): Promise<{ hostQueue: string }> {
  const { store, host, sandbox, workspaces } = runtime;
  return oversee(runtime, turnId, { heartbeatMs: HEARTBEAT_MS, drain: runtime.graceOver }, async (signal) => {
    const turn = await store.throughOutage(() => store.turn(turnId), signal);
    if (!turn?.settings || !isLive(turn)) throw new TurnStopped();
    if (turn.place) return { hostQueue: host.queue };

    const [place] = await untilAborted(
      Promise.all([workspaces.prepare(turn), sandbox.probe(turn.settings.sandbox)]),
      signal,
    );
    const { context, warnings } = await contextFor(runtime, { ...turn, place });
    await store.update(turnId, async (tx) => {
      if (!isLive(tx.turn)) throw new TurnStopped();
      if (tx.turn.place) return;
      Object.assign(tx.turn, { place, host: host.id });
      await startTurn(tx, context);
      for (const message of warnings) tx.emit({ type: 'Warning', message });
    });
    return { hostQueue: host.queue };
  });
}

/** The first snapshot of a large tree takes a while, and an abort need not wait for it. */
function untilAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    signal.addEventListener('abort', () => reject(new Error('interrupted')));
    work.then(resolve, reject);
  });
}

/** What the model must be told before the prompt. A thread hears each thing once, so that its prefix stays the same. */
async function contextFor({ conversations, toolbox, workspaces }: Runtime, turn: Turn) {
  const policy = workspaces.policyOf(turn);
  const root = (await repositoryRoot(policy.workspace)) ?? policy.workspace;
  const { files, warnings } = await readAgentsFiles(root, policy.workspace, policy.hiddenPaths);
  const { prefix, environment } = await conversations.of(turn);
  const tools = toolbox.specs();
  const text = describeEnvironment(policy, files);
  const context: Item[] = [];
  if (JSON.stringify(prefix?.tools) !== JSON.stringify(tools))
    context.push({ type: 'prefix', instructions: INSTRUCTIONS, tools });
  if (environment !== text) context.push({ type: 'user', note: 'environment', text });
  return { context, warnings };
}

/** The host's part in the end of a turn: a last diff, and the removal of what lasted only as long as the turn. */
export function releaseWorkspace(runtime: Runtime, turnId: string): Promise<void> {
  const { store, diffs, workspaces } = runtime;
  return withHeartbeat(HEARTBEAT_MS, async () => {
    const turn = await store.throughOutage(() => store.turn(turnId));
    if (turn?.status !== 'running') return;
    await pairCalls(store, turnId);
    await diffs.save(turnId);
    runtime.inBackground(workspaces.release(turn));
  });
}
