// Follows turns as a client would, answers their approvals, and notes how each ended.
import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { UsageError, type EventOf, type TurnEvent, type TurnHandle } from 'pawl';
import { processesNaming } from '../shared/proc.ts';
import { hasSucceeded, type Turn } from './checker/evidence.ts';
import { LEASE_MS, type Cluster } from './cluster.ts';
import type { Model } from './model.ts';
import { marksFile, type Plan } from './plans.ts';
import { now, PATIENCE_MS, retry } from './timing.ts';

type Place = Pick<Turn, 'id' | 'thread'> & Partial<Pick<Turn, 'isLast' | 'parent' | 'startedBy'>>;
export type Turns = ReturnType<typeof createTurns>;

export function createTurns({ client, marks, upgraded }: Cluster, model: Model) {
  const all = new Map<string, Turn>();
  const events = new EventEmitter<Record<TurnEvent['type'], [turnId: string]>>();
  let isEarly = true;
  // The run hears of a failed upgrade elsewhere.
  upgraded.then(() => (isEarly = false)).catch(() => {});

  /** Follows a turn to its end. `start` is repeated until it succeeds: it starts the turn, or waits until pawl has. */
  async function run(place: Place, plan: Plan, start: () => Promise<unknown>): Promise<Turn> {
    const calls = plan.steps.flat();
    const turn: Turn = {
      isLast: false,
      ...place,
      plan: plan.name,
      kind: plan.kind,
      isEarly,
      notes: calls.filter(({ hasNote }) => hasNote).map(({ id }) => id),
      denied: calls.filter(({ isDenied }) => isDenied).map(({ id }) => id),
      survivors: [],
    };
    all.set(turn.id, turn);
    model.assign(plan, turn.id);
    try {
      await retry(start);
      await follow(turn, plan);
    } catch (error) {
      turn.trouble = String(error);
    }
    return turn;
  }

  /** For a turn that pawl starts. It may announce the id before the turn exists. */
  const adopt = (place: Place, plan: Plan) =>
    run(place, plan, () =>
      client
        .get(place.id)
        .status()
        .catch((cause: unknown) => Promise.reject(new Error(`${place.id} has not begun.`, { cause }))),
    );

  async function follow(turn: Turn, plan: Plan): Promise<void> {
    const [handle, calls] = [client.get(turn.id), plan.steps.flat()];
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const agents: Promise<Turn>[] = [];
    let after: number | undefined;
    let hasLostCall = false;
    await retry(async () => {
      for await (const event of handle.events({ after, signal })) {
        if (event.type === 'ApprovalRequested') await decide(handle, event, turn);
        if (event.type === 'AgentSpawned') {
          const place = { id: event.agentTurnId, thread: turn.thread, parent: turn.id };
          agents.push(adopt(place, calls.find(({ id }) => id === event.callId)!.agent!));
        }
        if (event.type === 'ToolCallEnd' && event.outcome === 'lost') hasLostCall = true;
        if (event.type === 'TurnComplete' || event.type === 'TurnAborted') turn.envelope = event;
        after = event.seq ?? after;
        events.emit(event.type, turn.id);
      }
    });
    turn.endedAt = now();
    // pawl waits for every other command to be gone. A lost one is killed by a timer, which a busy machine may delay.
    if (hasLostCall) await sleep(LEASE_MS);
    // Reading /proc is costly, and a shell that has exited with no children can have left nothing.
    const mayHaveLeftAny = !hasSucceeded(turn) || calls.some(({ leavesProcess }) => leavesProcess);
    // A sub-agent's processes belong to its parent's sandbox.
    const plans = turn.parent ? [] : [...(mayHaveLeftAny ? [plan] : []), ...calls.flatMap(({ agent }) => agent ?? [])];
    turn.survivors = plans.flatMap(({ name }) => processesNaming(marksFile(marks, name)));
    await Promise.all(agents);
  }

  return { all, events, run, adopt, isEarly: () => isEarly };
}

async function decide(handle: TurnHandle, { approvalId, callId }: EventOf<'ApprovalRequested'>, { denied }: Turn) {
  try {
    await (denied.includes(callId) ? handle.deny(approvalId) : handle.approve(approvalId));
  } catch (error) {
    // It is settled: by an earlier try whose answer was lost, or by the end of the turn.
    if (!(error instanceof UsageError && (error.reason === 'notFound' || error.reason === 'conflict'))) throw error;
  }
}
