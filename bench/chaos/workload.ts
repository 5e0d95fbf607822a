// Keeps threads of every kind running through the public client.
import { inPool } from '../shared/async.ts';
import { runBatch } from './batches.ts';
import { errorOf, type Batch, type Options, type Watch } from './checker/evidence.ts';
import type { Cluster } from './cluster.ts';
import type { Forge } from './forge.ts';
import type { Gitea } from './gitea.ts';
import { ONE_OF_EACH, pickLength, pickThreadKind, pickTurnKind, type Choice } from './mix.ts';
import type { Model } from './model.ts';
import { randomFor, type Random } from './random.ts';
import { createThreads, type Thread } from './threads.ts';
import { createTurns } from './turns.ts';
import { runWatch } from './watches.ts';

/** Enough to keep the machine busy while some wait out a fault. */
const TURNS_AT_ONCE = 16;
/** Few, because these must succeed, and overload would be a fault of its own. */
const RESUMES_AT_ONCE = 6;

export type Workload = ReturnType<typeof createWorkload>;
type Services = { cluster: Cluster; model: Model; gitea: Gitea; forge: Forge };

export function createWorkload({ seed }: Options, { cluster, model, gitea, forge }: Services) {
  const turns = createTurns(cluster, model);
  const threads = createThreads({ seed, cluster, gitea, forge, turns });
  const parts = { client: cluster.client, threads, turns };
  const [watches, batches]: [Watch[], Batch[]] = [[], []];
  const due = [...ONE_OF_EACH];
  let [begun, delivering] = [0, 0];

  /** What cannot wait for chance to bring it. */
  function nextDue(): Choice | undefined {
    if (turns.isEarly()) return undefined;
    const needsWrite = forge.isWaitingForWrite() && delivering === 0;
    return due.shift() ?? (needsWrite ? { kind: 'delivery', turns: ['patch'] } : undefined);
  }

  async function runTurns(thread: Thread, choice: Choice, random: Random, isWanted: () => boolean): Promise<void> {
    const length = choice.turns?.length ?? pickLength(random, thread.kind);
    for (let number = 1; number <= length; number++) {
      const byChance = thread.kind === 'environment' ? 'service' : pickTurnKind(random, turns.isEarly());
      const turn = await threads.run(thread, threads.plan(thread, number, choice.turns?.[number - 1] ?? byChance));
      const hasLostHost = thread.kind === 'folder' && errorOf(turn)?.code === 'WorkspaceUnavailable';
      // A thread that chance chose also makes way for those that are due.
      const makesWay = !choice.turns && (!isWanted() || (due.length > 0 && !turns.isEarly()));
      if (turn.trouble || hasLostHost || makesWay) return;
    }
  }

  async function runThread(isWanted: () => boolean): Promise<void> {
    const id = `t${begun++}`;
    const random = randomFor(seed, id);
    const choice = nextDue() ?? { kind: pickThreadKind(random, turns.isEarly()) };
    if (choice.kind === 'batch') return void batches.push(await runBatch(id, parts));
    const delivers = Number(choice.kind === 'delivery');
    delivering += delivers;
    const thread = await threads.create(id, choice.kind);
    if (choice.kind === 'watch') watches.push(...[await runWatch(thread, random, parts)].filter((watch) => !!watch));
    else await runTurns(thread, choice, random, isWanted);
    delivering -= delivers;
  }

  /** It goes on at least until every kind has had its turn. */
  function runWhile(isWanted: () => boolean) {
    return inPool(TURNS_AT_ONCE, TURNS_AT_ONCE, async () => {
      while (isWanted() || due.length) await runThread(isWanted);
    });
  }

  async function resumeEveryThread(): Promise<void> {
    await inPool(threads.all.length, RESUMES_AT_ONCE, (index) => threads.runLast(threads.all[index]!));
  }

  return {
    turns: turns.all,
    events: turns.events,
    threads: threads.all,
    watches,
    batches,
    runWhile,
    resumeEveryThread,
  };
}
