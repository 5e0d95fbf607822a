import type { Plan } from '../activities/turns.ts';
import { TurnFailure } from '../protocol/errors.ts';
import type { CallEnded, CallKey, CallPreview, Sampled } from '../protocol/workflow.ts';
import { runAgent } from './agents.ts';
import { awaitApproval } from './approvals.ts';
import { dispatch } from './dispatch.ts';
import type { TurnState } from './state.ts';
import { acquireWorkspace } from './workspace.ts';

const MOST_AT_ONCE = 8;

type Call = CallPreview & { position: number };

/** Runs the calls of one response. After a Fatal, running ones finish and no other starts. */
export async function runCalls(state: TurnState, plan: Plan, { step, calls }: Sampled): Promise<void> {
  for (const group of overlappingGroups(calls)) {
    const run = async ({ position, summary }: Call) => {
      const { fatal } = await runCall(state, plan, { step, position }, summary);
      if (fatal) state.isDoomed = true;
      return fatal;
    };
    const fatal = (await Promise.all(group.map(run))).find(Boolean);
    if (fatal) throw new TurnFailure(fatal);
  }
}

function overlappingGroups(calls: CallPreview[]): Call[][] {
  const groups: Call[][] = [];
  for (const [position, call] of calls.entries()) {
    const last = groups.at(-1);
    if (last && !call.alone && !last[0]?.alone && last.length < MOST_AT_ONCE) last.push({ ...call, position });
    else groups.push([{ ...call, position }]);
  }
  return groups;
}

/** A call is dispatched again only when the ledger says that it is not running, and has not ended. */
async function runCall(state: TurnState, plan: Plan, key: CallKey, summary: string): Promise<CallEnded> {
  for (let hasAgentEnded = false; ;) {
    const standing = await dispatch(state, key, summary);
    if (standing && 'outcome' in standing) return standing;
    if (standing && 'agent' in standing) {
      // The host did not come to read the sub-agent's result, and a doomed turn does not wait for it.
      if (hasAgentEnded && state.isDoomed) return { outcome: 'aborted' };
      const fatalEnd = await runAgent(key, standing.agent, summary);
      if (fatalEnd) return fatalEnd;
      hasAgentEnded = true;
    }
    const refused =
      standing && 'approval' in standing && (await awaitApproval(state, plan, key, standing.approval, summary));
    // Waiting may have cost the turn its seat, or its host.
    if (!state.isDoomed && !(refused && refused.fatal)) await acquireWorkspace(state);
    if (refused) return refused;
    if (state.isDoomed && !standing) return { outcome: 'aborted' };
  }
}
