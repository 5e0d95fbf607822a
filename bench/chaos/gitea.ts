// A real Gitea, and what a person does there. pawl is the user `bot`, and reaches it only through `forge.ts`.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { execa } from 'execa';
import { condaPackage, freePort } from '../shared/programs.ts';
import type { Pull } from './checker/evidence.ts';
import type { Folders } from './cluster.ts';
import { waitFor } from './timing.ts';

const OWNER = 'reviewer';

const settings = (folder: string, port: number) => `
WORK_PATH = ${folder}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
`;

export type Gitea = Awaited<ReturnType<typeof startGitea>>;
export type Repository = Awaited<ReturnType<Gitea['createRepository']>>;

export async function startGitea({ root, evidence }: Folders, atExit: (close: () => Promise<unknown>) => void) {
  const program = path.join(condaPackage('gitea'), 'bin/gitea');
  const [folder, port] = [path.join(root, 'gitea'), await freePort()];
  const config = ['--config', path.join(folder, 'app.ini')] as const;
  fs.mkdirSync(folder);
  fs.writeFileSync(config[1], settings(folder, port));
  const env = { PATH: process.env.PATH, HOME: folder };
  const run = (...args: string[]) => execa(program, [...config, ...args], { env, extendEnv: false, stdin: 'ignore' });

  async function createUser(name: string): Promise<string> {
    const account = ['--username', name, '--email', `${name}@example.com`, '--random-password', '--access-token'];
    const { stdout } = await run('admin', 'user', 'create', ...account, '--must-change-password=false');
    return /\b[\da-f]{40}\b/.exec(stdout)![0];
  }

  await run('migrate');
  const [ownerToken, botToken] = [await createUser(OWNER), await createUser('bot')];
  const log = fs.openSync(path.join(evidence, 'gitea.log'), 'a');
  const child = spawn(program, [...config, 'web'], { env, stdio: ['ignore', log, log] });
  atExit(async () => child.kill('SIGKILL') && once(child, 'exit'));
  const url = `http://127.0.0.1:${port}`;

  async function api<Answer>(method: string, route: string, body?: object): Promise<Answer> {
    const headers = { authorization: `token ${ownerToken}`, 'content-type': 'application/json' };
    const response = await fetch(`${url}/api/v1${route}`, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`Gitea answered ${method} ${route} with ${response.status}: ${text}`);
    return JSON.parse(text || 'null') as Answer;
  }

  /** Each thread has its own, since pawl lists all pull requests of a repository to find one. */
  async function createRepository(thread: string) {
    const route = `/repos/${OWNER}/${thread}`;
    await api('POST', '/user/repos', { name: thread, auto_init: true, default_branch: 'main' });
    await api('PUT', `${route}/collaborators/bot`, { permission: 'write' });

    async function pulls(): Promise<Pull[]> {
      const all = await api<{ number: number; comments: number }[]>('GET', `${route}/pulls?state=all`);
      return Promise.all(
        all.map(async ({ number, comments: count }) => {
          const comments = count ? await api<{ body: string }[]>('GET', `${route}/issues/${number}/comments`) : [];
          return { thread, number, comments: comments.map(({ body }) => body) };
        }),
      );
    }

    return {
      path: `/${OWNER}/${thread}.git`,
      /** Where Gitea keeps it. */
      folder: path.join(folder, 'data/gitea-repositories', OWNER, `${thread}.git`),
      pulls,
      failCheck: (commit: string, description: string) =>
        api('POST', `${route}/statuses/${commit}`, { context: 'tests', state: 'failure', description }),
      review: (number: number, body: string) =>
        api('POST', `${route}/pulls/${number}/reviews`, { event: 'COMMENT', body }),
      merge: (number: number) => api('POST', `${route}/pulls/${number}/merge`, { Do: 'merge' }),
      close: (number: number) => api('PATCH', `${route}/pulls/${number}`, { state: 'closed' }),
    };
  }

  await waitFor('Gitea', () => api('GET', '/version').catch(() => false));
  return { url, botToken, createRepository };
}
