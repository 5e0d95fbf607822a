import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { RespondToModel } from '../../protocol/custom-tools.ts';
import { UsageError, type ErrorKind } from '../../protocol/errors.ts';
import { cutMiddle } from '../../protocol/text.ts';
import type { CallEnded, CallKey } from '../../protocol/workflow.ts';
import {
  admit,
  agentsOf,
  closeAbandoned,
  finishCall,
  readEnvelope,
  settingsOf,
  workflowState,
  type CallResult,
  type Turn,
} from '../../store/index.ts';
import type { Tool } from '../../tools/index.ts';
import { oversee } from '../oversight.ts';
import type { Runtime } from '../runtime.ts';
import { timeLeftOf } from '../sampling/budget.ts';

const MAX_DEPTH = 2;
const MAX_AGENTS = 16;
const ANSWER_BYTES = 40_000;

const input = z.object({
  message: z
    .string()
    .trim()
    .min(1)
    .max(200_000)
    .describe('The whole task. The sub-agent sees nothing else of this conversation.'),
  thread_id: z.string().max(1000).nullish().describe('Continues an earlier sub-agent, which remembers its work.'),
});

type Input = z.infer<typeof input>;

const refuse = (kind: ErrorKind, why: string) => new RespondToModel(`${kind}: ${why}`);

export function spawnAgent(runtime: Runtime): Tool<Input> {
  return {
    name: 'spawn_agent',
    description:
      'Gives a task to a sub-agent, waits, and returns its final answer. It works in this workspace with your tools and rights, ' +
      'and spends your budget. Several in one response run at once, so give them different files.',
    input,
    overlaps: true,
    // Each of its own calls is judged when it makes it.
    intentOf: () => ({ canWrite: false }),
    async run(given, { turnId, idempotencyKey }) {
      const parent = await runtime.store.throughOutage(() => runtime.store.turn(turnId));
      if (!parent) throw new Error(`Turn ${turnId} is gone.`);
      const id = `${turnId}/agent-${idempotencyKey.split(':').slice(-2).join('-')}`;
      const admitOnce = () => runtime.store.throughOutage(() => admitAgent(runtime, parent, id, given));
      const { fingerprint } = await runtime.oneAtATime(`agents of ${parent.parent?.rootId ?? turnId}`, admitOnce);
      return { outcome: 'completed', text: '', agent: { turnId: id, fingerprint } };
    },
  };
}

async function admitAgent(
  { store, workspaces }: Runtime,
  parent: Turn,
  id: string,
  { message: prompt, thread_id: resume }: Input,
): Promise<Turn> {
  const {
    rootId = parent.id,
    depth = 0,
    files = { threadUid: parent.threadUid, ordinal: parent.ordinal },
  } = parent.parent ?? {};
  if (depth >= MAX_DEPTH)
    throw refuse('AgentLimitReached', `sub-agents nest at most ${MAX_DEPTH} deep. Do the work yourself.`);
  if ((await agentsOf(store.db, rootId)).filter((agent) => agent.id !== id).length >= MAX_AGENTS) {
    throw refuse('AgentLimitReached', `a turn has at most ${MAX_AGENTS} sub-agents. Do the work yourself.`);
  }
  if (resume && (resume.includes('\0') || (await store.turn(resume))?.parent?.threadId !== parent.threadId)) {
    throw refuse('ThreadNotFound', 'you have no sub-agent with that thread_id.');
  }
  if (!parent.place) throw new Error(`Turn ${parent.id} has no workspace.`);

  const { outputSchema, setup, check, ...inherited } = settingsOf(parent);
  const settings = { ...inherited, timeout: `${Math.max(1, timeLeftOf(parent, await store.now()))}ms` };
  const place = { ...parent.place, startTree: await workspaces.snapshotsOf(parent, parent.place.path).take() };
  const link = { turnId: parent.id, threadId: parent.threadId, rootId, depth: depth + 1, files };
  const request = resume ? { prompt, resume } : { prompt, workspace: parent.workspace };
  try {
    return (await admit(store, { id, taskQueue: parent.taskQueue, request, agent: { parent: link, settings, place } }))
      .turn;
  } catch (error) {
    throw error instanceof UsageError
      ? refuse('InvalidRequest', 'that sub-agent is still working on its last task.')
      : error;
  }
}

/** The output of a `spawn_agent` call whose turn has ended. A sub-agent's Fatal is its parent's. */
export async function agentResult({ store }: Runtime, agentId: string): Promise<CallResult> {
  const envelope = await store.throughOutage(() => readEnvelope(store.db, agentId));
  const end = (outcome: CallResult['outcome'], text: string) => ({
    outcome,
    executed: true,
    text: `${text}\n\nthread_id: ${envelope.threadId}`,
  });
  const partly = 'It may have done part of its work.';
  if (envelope.type === 'TurnAborted')
    return end('failed', `The sub-agent failed: it was stopped (${envelope.reason}). ${partly}`);
  const { error, lastAgentMessage } = envelope;
  if (!error)
    return end('completed', cutMiddle(lastAgentMessage ?? 'The sub-agent finished without an answer.', ANSWER_BYTES));
  if (error.code !== 'Fatal') {
    const failed = end('failed', `The sub-agent failed with ${error.code}: ${error.message} ${partly}`);
    return error.kind === 'GuardianDenied' ? { ...failed, fatal: error } : failed;
  }
  return {
    ...end('lost', `The sub-agent's outcome is unknown: ${error.message}\n${error.lost?.output ?? ''}`),
    fatal: error,
  };
}

/**
 * Waits until a sub-agent's turn has ended in the store, also where this run of the workflow did not start it.
 * A Fatal ends its call here, since the host that would read it may be what was lost.
 */
export function awaitAgent(runtime: Runtime, turnId: string, key: CallKey, agentId: string): Promise<CallEnded | null> {
  const { store, temporal, draining: drain } = runtime;
  return oversee(runtime, turnId, { heartbeatMs: 1000, drain }, async (signal) => {
    for (; (await store.turn(agentId))?.status === 'running'; await sleep(500, undefined, { signal })) {
      if ((await workflowState(temporal, agentId)) !== 'running') await closeAbandoned(store, agentId);
    }
    const result = await agentResult(runtime, agentId);
    return result.fatal ? store.update(turnId, (tx) => finishCall(tx, key, result)) : null;
  });
}
