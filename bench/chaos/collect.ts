// Gathers, once all is over, what the store, the forge and the files say of the workload.
import fs from 'node:fs';
import path from 'node:path';
import { execa } from 'execa';
import type { PawlClient, TurnRecord, TurnSummary } from 'pawl';
import { inPool } from '../shared/async.ts';
import { appendTo, ofType, type Commit, type Event, type Turn, type Write } from './checker/evidence.ts';
import type { Cluster } from './cluster.ts';
import type { Thread } from './threads.ts';
import { retry } from './timing.ts';
import type { Workload } from './workload.ts';

const READS_AT_ONCE = 4;
const PAGE = 1000;

export async function collect({ client, evidence, marks }: Cluster, workload: Workload): Promise<void> {
  const turns = [...workload.turns.values()];
  appendTo(evidence, 'turns', turns);
  appendTo(evidence, 'watches', workload.watches);
  appendTo(evidence, 'batches', workload.batches);
  appendTo(evidence, 'writes', writesIn(marks));
  for (const thread of workload.threads) await collectThread(thread, evidence);

  const store = (summaries: TurnSummary[]) =>
    appendTo(
      evidence,
      'stored',
      summaries.map(({ turnId, status, title, host }) => ({ turnId, status, title, host })),
    );
  for await (const page of pagesOfTurns(client)) store(page);
  await inPool(turns.length, READS_AT_ONCE, async (index) => {
    const record = await readRecord(client, turns[index]!);
    if (!record) return;
    appendTo(evidence, 'events', record.events as Event[]);
    store(await agentsOf(client, record));
  });
}

/** Reads afresh, since a follower stops at the first envelope and would miss whatever came after it. */
function readRecord(client: PawlClient, { id, trouble }: Turn): Promise<TurnRecord | undefined> {
  const reading = retry(() => client.get(id).record());
  return trouble ? reading.catch(() => undefined) : reading;
}

async function* pagesOfTurns(client: PawlClient) {
  for (let before: string | undefined; ;) {
    const page = await retry(() => client.list({ limit: PAGE, before }));
    yield page;
    if (page.length < PAGE) return;
    before = page.at(-1)!.turnId;
  }
}

/** A list leaves sub-agents out. One whose worker died before announcing it is found by the id that it would have. */
async function agentsOf(client: PawlClient, { turn, events }: TurnRecord): Promise<TurnSummary[]> {
  if (!ofType(events, 'ToolCallBegin').some(({ tool }) => tool === 'spawn_agent')) return [];
  const announced = ofType(events, 'AgentSpawned').map(({ agentTurnId }) => agentTurnId);
  const possible = Array.from({ length: turn.step + 1 }, (_, step) => `${turn.turnId}/agent-${step}-0`);
  const lists = [...new Set([...announced, ...possible])].map((threadId) => retry(() => client.list({ threadId })));
  return (await Promise.all(lists)).flat();
}

const writesIn = (folder: string): Write[] =>
  fs.readdirSync(folder).map((name) => {
    const file = path.join(folder, name);
    return { file, at: fs.statSync(file).mtimeMs };
  });

async function collectThread({ id, kind, workspace, repository }: Thread, evidence: string): Promise<void> {
  const writes = 'path' in workspace ? writesIn(workspace.path) : [];
  const notes = writes
    .filter(({ file }) => file.endsWith('.note'))
    .flatMap(({ file }) => linesOf(fs.readFileSync(file, 'utf8')));
  appendTo(evidence, 'threads', [{ id, kind, ...('path' in workspace && { notes }) }]);
  appendTo(evidence, 'writes', writes);
  if (!repository) return;
  appendTo(evidence, 'pulls', await repository.pulls());
  appendTo(evidence, 'commits', await readCommits(repository.folder));
}

const linesOf = (text: string) => text.split('\n').filter(Boolean);

/** What pawl put on its branches, as git itself reads it. */
async function readCommits(cwd: string): Promise<Commit[]> {
  async function git(...args: string[]): Promise<string[]> {
    const result = await execa('git', args, { cwd, env: { PATH: process.env.PATH }, extendEnv: false, reject: false });
    // A search that finds nothing exits 1.
    if (result.failed && !(args[0] === 'grep' && result.exitCode === 1)) throw new Error(result.message);
    return linesOf(result.stdout);
  }

  const commits = [];
  for (const branch of await git('for-each-ref', '--format=%(refname:short)', 'refs/heads/pawl')) {
    // The one commit without a parent is Gitea's own.
    for (const line of await git('log', '--min-parents=1', '--format=%H %(trailers:key=Pawl-Turn,valueonly)', branch)) {
      const [id = '', turnId = ''] = line.split(' ');
      commits.push({ id, branch, turnId, notes: await git('grep', '-h', '', id, '--', '*.note') });
    }
  }
  return commits;
}
