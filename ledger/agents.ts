import type { CallResult } from '../protocol/calls.ts';
import { RespondToModel } from '../protocol/custom-tools.ts';
import { UsageError, type ErrorKind } from '../protocol/errors.ts';
import { cutMiddle } from '../protocol/text.ts';
import type { RunningAgent } from '../protocol/workflow.ts';
import type { Ledger } from './ledger.ts';
import { admit } from './lifecycle/admission.ts';
import { agentsOf } from './queries.ts';
import { readEnvelope } from './rollout.ts';
import { timeLeftOf } from './sampling/budget.ts';
import { filesOf, rootIdOf, settingsOf, type Turn } from './turn.ts';

const MAX_DEPTH = 2;
const MAX_AGENTS = 16;
const ANSWER_BYTES = 40_000;

const refuse = (kind: ErrorKind, why: string) => new RespondToModel(`${kind}: ${why}`);

/** Admits the turn of a sub-agent, with its parent's settings and files. `resume` continues an earlier one. */
export async function admitAgent(
  ledger: Ledger,
  parent: Turn,
  { id, prompt, resume, startTree }: { id: string; prompt: string; resume?: string; startTree: () => Promise<string> },
): Promise<RunningAgent> {
  const rootId = rootIdOf(parent);
  const depth = parent.parent?.depth ?? 0;
  if (depth >= MAX_DEPTH)
    throw refuse('AgentLimitReached', `sub-agents nest at most ${MAX_DEPTH} deep. Do the work yourself.`);
  if ((await agentsOf(ledger, rootId)).filter((agent) => agent.id !== id).length >= MAX_AGENTS) {
    throw refuse('AgentLimitReached', `a turn has at most ${MAX_AGENTS} sub-agents. Do the work yourself.`);
  }
  if (resume && (resume.includes('\0') || (await ledger.turn(resume))?.parent?.threadId !== parent.threadId)) {
    throw refuse('ThreadNotFound', 'you have no sub-agent with that thread_id.');
  }
  const { threadUid, ordinal, placement } = filesOf(parent);
  if (!placement) throw new Error(`Turn ${parent.id} has no workspace.`);

  const { outputSchema, setup, check, ...inherited } = settingsOf(parent);
  const agent = {
    parent: { turnId: parent.id, threadId: parent.threadId, rootId, depth: depth + 1, files: { threadUid, ordinal } },
    settings: { ...inherited, timeout: `${Math.max(1, timeLeftOf(parent, await ledger.now()))}ms` },
    // It has no MCP servers until it starts its own, so closing it before then does not wait for the host.
    placement: { ...placement, hasMcpServers: false, startTree: await startTree() },
  };
  const request = resume ? { prompt, resume } : { prompt, workspace: parent.workspace };
  try {
    const { turn } = await admit(ledger, {
      id,
      taskQueue: parent.taskQueue,
      request,
      agent,
      namespaceId: parent.namespaceId,
      asker: { team: parent.team },
    });
    return { turnId: id, fingerprint: turn.fingerprint };
  } catch (error) {
    throw error instanceof UsageError
      ? refuse('InvalidRequest', 'that sub-agent is still working on its last task.')
      : error;
  }
}

/** The output of a `spawn_agent` call whose turn has ended. A sub-agent's Fatal is its parent's. */
export async function readAgentResult(ledger: Ledger, agentId: string): Promise<CallResult> {
  const envelope = await ledger.throughOutage(() => readEnvelope(ledger, agentId));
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
