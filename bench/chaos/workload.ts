import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TurnEvent, TurnHandle } from 'pawl';
import { inPool } from '../shared/async.ts';
import { processesNaming } from '../shared/proc.ts';
import type { Options, Turn } from './checker/evidence.ts';
import { LEASE_MS, type Cluster } from './cluster.ts';
import { marksFile, planLastTurn, planTurn, promptFor, type Model } from './model.ts';
import { randomFor } from './random.ts';
import { now, PATIENCE_MS, retry } from './timing.ts';

/** Enough to keep the machine busy while some wait out a fault. */
const TURNS_AT_ONCE = 24;
/** Few, because these must succeed, and overload would be a fault of its own. */
const RESUMES_AT_ONCE = 6;
const LONGEST_THREAD = 15;

type Thread = { id: string; latestTurnId?: string };
export type Workload = ReturnType<typeof createWorkload>;

/** Runs threads of turns through the public client, and notes how each ended. */
export function createWorkload({ seed, push }: Options, { client, repository, marks }: Cluster, model: Model) {
  const threads: Thread[] = [];
  const turns = new Map<string, Turn>();
  const events = new EventEmitter<Record<TurnEvent['type'], [turnId: string]>>();

  function runWhile(isWanted: () => boolean) {
    return inPool(TURNS_AT_ONCE, TURNS_AT_ONCE, async () => {
      while (isWanted()) {
        const thread = { id: `t${threads.length}` };
        threads.push(thread);
        const length = randomFor(seed, thread.id).between(1, LONGEST_THREAD);
        for (let number = 1; number <= length && isWanted(); number++) {
          if ((await runTurn(thread, number)).trouble) break;
        }
      }
    });
  }

  const resumeEveryThread = () => inPool(threads.length, RESUMES_AT_ONCE, (index) => runTurn(threads[index]!, 'last'));

  async function runTurn(thread: Thread, number: number | 'last'): Promise<Turn> {
    const isLast = number === 'last';
    const id = isLast ? `${thread.id}last` : `${thread.id}n${number}`;
    const turn: Turn = { id, thread: thread.id, isLast, survivors: [] };
    turns.set(id, turn);
    model.plans.set(id, isLast ? planLastTurn(id, marks) : planTurn(seed, id, marks));
    const options = { id, prompt: promptFor(id), push };
    try {
      const handle = await retry(() =>
        thread.latestTurnId
          ? client.resume(thread.latestTurnId, options)
          : client.start({ ...options, workspace: { git: { url: `file://${repository}` } } }),
      );
      thread.latestTurnId = id;
      await follow(turn, handle);
    } catch (error) {
      turn.trouble = String(error);
    }
    return turn;
  }

  async function follow(turn: Turn, handle: TurnHandle): Promise<void> {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    let after: number | undefined;
    let hasLostCall = false;
    await retry(async () => {
      for await (const event of handle.events({ after, signal })) {
        after = event.seq ?? after;
        if (event.type === 'ToolCallEnd' && event.outcome === 'lost') hasLostCall = true;
        if (event.type === 'TurnComplete' || event.type === 'TurnAborted') turn.envelope = event;
        events.emit(event.type, turn.id);
      }
    });
    turn.endedAt = now();
    // pawl waits for every other command to be gone. A lost one is killed by a timer, which a busy machine may delay.
    if (hasLostCall) await sleep(LEASE_MS);
    turn.survivors = processesNaming(marksFile(marks, turn.id));
  }

  /** Reads afresh, since a follower stops at the first envelope and would miss whatever came after it. */
  async function readEvents(): Promise<TurnEvent[]> {
    const all = [];
    for (const { id, trouble } of turns.values()) {
      const reading = retry(() => client.get(id).record());
      const record = await (trouble ? reading.catch(() => undefined) : reading);
      all.push(...(record?.events ?? []));
    }
    return all;
  }

  return { turns, events, runWhile, resumeEveryThread, readEvents };
}
