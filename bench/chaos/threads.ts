// Starts the turns of threads, each kind in its kind of workspace.
import fs from 'node:fs';
import path from 'node:path';
import { execa } from 'execa';
import type { PawlClient, ResumeOptions, Workspace } from 'pawl';
import type { ThreadKind, Turn, TurnKind } from './checker/evidence.ts';
import type { Cluster } from './cluster.ts';
import { ENVIRONMENT } from './config.ts';
import type { Forge } from './forge.ts';
import type { Gitea, Repository } from './gitea.ts';
import { planLastTurn, planTurn, promptFor, type Plan } from './plans.ts';
import type { Turns } from './turns.ts';

/** So many threads in a row have the same lock file, so that the setup cache both hits and misses. */
const THREADS_A_LOCK = 100;

export interface Thread {
  id: string;
  kind: ThreadKind;
  workspace: Workspace;
  repository?: Repository;
  latestTurnId?: string;
}

type Threads = ReturnType<typeof createThreads>;
/** What a watch or a batch is run with. */
export type Parts = { client: PawlClient; threads: Threads; turns: Turns };
type Services = { seed: number; cluster: Cluster; gitea: Gitea; forge: Forge; turns: Turns };

export function createThreads({ seed, cluster, gitea, forge, turns }: Services) {
  const { client, marks, root } = cluster;
  const all: Thread[] = [];
  const services = path.join(root, 'services.git');
  const git = (args: string[], input = '') =>
    execa('git', args, { input, env: { PATH: process.env.PATH }, extendEnv: false });
  const hasServices = git(['init', '--bare', '--template=', services]);

  /** A branch for each thread, from which the setup, which is the same for all, learns whose mark to leave. */
  async function createService(id: string): Promise<Workspace> {
    const file = (name: string, line: string | number) => [`M 644 inline ${name}`, 'data <<END', line, 'END'];
    const head = [`commit refs/heads/${id}`, 'committer bench <bench@example.com> 0 +0000', 'data 0'];
    const lines = [...head, ...file('thread', id), ...file('lock', Math.floor(all.length / THREADS_A_LOCK)), ''];
    await hasServices;
    await git(['-C', services, 'fast-import', '--quiet'], lines.join('\n'));
    return { git: { url: `file://${services}`, ref: id } };
  }

  async function createWorkspace(id: string, kind: ThreadKind): Promise<Pick<Thread, 'workspace' | 'repository'>> {
    switch (kind) {
      case 'clone':
      case 'batch':
        return { workspace: { git: { url: `file://${cluster.repository}` } } };
      case 'folder':
        fs.mkdirSync(path.join(root, 'folders', id), { recursive: true });
        return { workspace: { path: path.join(root, 'folders', id) } };
      case 'environment':
        return { workspace: await createService(id) };
      case 'delivery':
      case 'watch': {
        const repository = await gitea.createRepository(id);
        return { repository, workspace: { git: { url: forge.url + repository.path } } };
      }
    }
  }

  async function create(id: string, kind: ThreadKind): Promise<Thread> {
    const thread = { id, kind, ...(await createWorkspace(id, kind)) };
    all.push(thread);
    return thread;
  }

  function run(thread: Thread, plan: Plan, { isLast = false } = {}): Promise<Turn> {
    const { latestTurnId, workspace, kind } = thread;
    const options = {
      id: plan.name,
      prompt: promptFor(plan),
      // Always given, since the next turn would inherit it.
      approval: plan.kind === 'approval' ? 'always' : 'never',
      ...(kind === 'environment' && { environment: ENVIRONMENT }),
      // A watched pull request has been merged or closed by then.
      ...(thread.repository && { pr: !(isLast && kind === 'watch') }),
    } satisfies ResumeOptions;
    return turns.run({ id: plan.name, thread: thread.id, isLast }, plan, async () => {
      await (latestTurnId ? client.resume(latestTurnId, options) : client.start({ ...options, workspace }));
      thread.latestTurnId = plan.name;
    });
  }

  const plan = ({ id }: Thread, number: number, kind: TurnKind) => planTurn(seed, `${id}n${number}`, kind, marks);

  function runLast(thread: Thread): Promise<Turn> {
    const kind = thread.kind === 'environment' ? 'service' : 'commands';
    return run(thread, planLastTurn(`${thread.id}last`, kind, marks), { isLast: true });
  }

  return { all, create, plan, run, runLast };
}
