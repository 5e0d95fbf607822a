import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { condaPackage } from './packages.js';

const USERS = { bot: 'write', reviewer: 'write', stranger: 'read' };

const settings = (folder, url) => `
WORK_PATH = ${folder}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
PROTOCOL = http+unix
HTTP_ADDR = ${folder}/gitea.sock
ROOT_URL = ${url}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
`;

async function eventually(what, check) {
  for (const end = Date.now() + 60_000; Date.now() < end; await sleep(50)) {
    if (await check().catch(() => false)) return;
  }
  throw new Error(`Gave up waiting for ${what}.`);
}

/**
 * A real Gitea behind a relay on loopback. Its repositories belong to the organisation `acme`, which `owner` owns.
 * `bot` and `reviewer` are ordinary collaborators who may write, and `stranger` may only read.
 */
export class Gitea {
  /** Every request that reached `url`, as "METHOD /path". The helpers here go round it. */
  requests = [];
  /** Each gets such a line, and may be async. True drops the request, or loses its answer. */
  onRequest: (line: string) => unknown = () => false;
  onAnswer: (line: string) => unknown = () => false;
  tokens = {};
  #servers = [];
  #process;
  #repositories = 0;

  static async start() {
    const gitea = new Gitea();
    try {
      await gitea.#start();
    } catch (error) {
      await gitea.stop();
      throw error;
    }
    return gitea;
  }

  async #start() {
    this.folder = fs.realpathSync(fs.mkdtempSync('/var/tmp/pawl-gitea-'));
    const program = path.join(await condaPackage('gitea'), 'bin/gitea');
    this.url = await this.#relay(true);
    this.directUrl = await this.#relay(false);
    this.config = {
      kind: 'gitea',
      url: this.url,
      token_env: 'FORGE_TOKEN',
      poll_interval: '300ms',
      writes_per_minute: 6000,
    };

    const file = path.join(this.folder, 'app.ini');
    fs.writeFileSync(file, settings(this.folder, this.url));
    const options = { env: { PATH: process.env.PATH, HOME: this.folder }, extendEnv: false, stdin: 'ignore' };
    const run = (args, more) => execa(program, ['--config', file, ...args], { ...options, ...more });
    await run(['migrate']);
    for (const name of ['owner', ...Object.keys(USERS)]) {
      const account = ['--username', name, '--email', `${name}@example.com`, '--random-password', '--access-token'];
      const { stdout } = await run(['admin', 'user', 'create', ...account, '--must-change-password=false']);
      [this.tokens[name]] = stdout.match(/\b[\da-f]{40}\b/);
    }
    // Only the scopes that the manual asks for, which do not let it read its own account.
    const scoped = [
      '--username',
      'bot',
      '--token-name',
      'scoped',
      '--scopes',
      'write:repository,write:issue,read:organization',
    ];
    this.tokens.scopedBot = (await run(['admin', 'user', 'generate-access-token', ...scoped])).stdout.match(
      /\b[\da-f]{40}\b/,
    )[0];
    this.#process = run(['web'], { reject: false });
    await eventually('Gitea', () => this.api('GET /version'));
    await this.api('POST /orgs', { username: 'acme' }, 'owner');
  }

  async stop() {
    for (const server of this.#servers) server.close().closeAllConnections();
    this.#process?.kill('SIGKILL');
    await this.#process;
    fs.rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  async #relay(isWatched) {
    const forward = async (request, response) => {
      const { method, url, headers } = request;
      const line = `${method} ${url}`;
      if (isWatched) this.requests.push(line);
      // Read first, so that a request that a hook holds back still arrives once its sender is dead.
      const body = Buffer.concat(await request.toArray());
      if (isWatched && (await this.onRequest(line))) return response.destroy();
      const socketPath = path.join(this.folder, 'gitea.sock');
      const [answer] = await once(
        http.request({ socketPath, method, path: url, headers, agent: false }).end(body),
        'response',
      );
      const content = Buffer.concat(await answer.toArray());
      if (isWatched && (await this.onAnswer(line))) return response.destroy();
      return response.writeHead(answer.statusCode, answer.headers).end(content);
    };
    const server = http.createServer(
      (request, response) => void forward(request, response).catch(() => response.destroy()),
    );
    this.#servers.push(server);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return `http://127.0.0.1:${server.address().port}`;
  }

  /** Takes "METHOD /route", below /api/v1. Throws unless it succeeds. */
  async api(line, body, user = 'reviewer') {
    const [method, route] = line.split(' ');
    const headers = { authorization: `token ${this.tokens[user]}`, 'content-type': 'application/json' };
    const response = await fetch(`${this.directUrl}/api/v1${route}`, {
      method,
      headers,
      body: body && JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${line} gave ${response.status}: ${text}`);
    return text ? JSON.parse(text) : undefined;
  }

  /** A new private repository, with these files on `main`. */
  async repository(files = { README: 'start\n' }) {
    const repository = new Repository(this, `repo-${++this.#repositories}`);
    await this.api('POST /orgs/acme/repos', { name: repository.name, private: true, default_branch: 'main' }, 'owner');
    for (const [user, permission] of Object.entries(USERS))
      await this.api(`PUT ${repository.path}/collaborators/${user}`, { permission }, 'owner');
    await repository.commit('main', files);
    return repository;
  }
}

/** What it does, it does as `reviewer`. */
class Repository {
  #gitea;
  #clone;
  #queue = Promise.resolve();

  constructor(gitea, name) {
    this.#gitea = gitea;
    this.#clone = path.join(gitea.folder, 'clones', name);
    this.name = name;
    this.url = `${gitea.url}/acme/${name}.git`;
    this.path = `/repos/acme/${name}`;
  }

  /** Pushes one commit and gives its hash. A new branch starts from `main`. Null deletes a file. */
  commit = (branch, files) =>
    this.#fetched(async () => {
      const known = (await this.#git('branch', '--remotes', '--format=%(refname:short)')).split('\n');
      const start = [`origin/${branch}`, 'origin/main'].filter((name) => known.includes(name)).slice(0, 1);
      await this.#git('checkout', '--quiet', '--force', '-B', branch, ...start);
      for (const [name, content] of Object.entries(files)) {
        const file = path.join(this.#clone, name);
        fs.mkdirSync(path.dirname(file), { recursive: true });
        if (content === null) fs.rmSync(file);
        else fs.writeFileSync(file, content);
      }
      await this.#git('add', '--all');
      await this.#git('commit', '--quiet', '--allow-empty', '--message', 'By the reviewer');
      await this.#git('push', '--quiet', 'origin', branch);
      const commit = await this.#git('rev-parse', 'HEAD');
      // Gitea takes note of a push in the background.
      await eventually(`the branch ${branch}`, async () => {
        const { empty } = await this.#gitea.api(`GET ${this.path}`);
        return !empty && this.#gitea.api(`GET ${this.path}/branches/${branch}`);
      });
      return commit;
    });

  /** A file exactly as the branch has it, or undefined. */
  read = (branch, file) =>
    this.#fetched(() =>
      this.#run(['show', `origin/${branch}:${file}`]).then(
        ({ stdout }) => stdout,
        () => undefined,
      ),
    );

  /** Runs git in a freshly fetched clone, where a branch is `origin/NAME`. Gives its output, trimmed. */
  git = (...args) => this.#fetched(() => this.#git(...args));

  /** Open or not, newest first. */
  pulls = () => this.#gitea.api(`GET ${this.path}/pulls?state=all&limit=50`);

  comments = (number) => this.#gitea.api(`GET ${this.path}/issues/${number}/comments`);

  /** One at a time, since they share the clone. */
  #fetched(use) {
    const result = this.#queue.then(async () => {
      if (fs.existsSync(this.#clone)) await this.#git('fetch', '--quiet', '--prune');
      else {
        fs.mkdirSync(this.#clone, { recursive: true });
        await this.#git('clone', '--quiet', `${this.#gitea.directUrl}/acme/${this.name}.git`, '.');
      }
      return use();
    });
    this.#queue = result.catch(() => {});
    return result;
  }

  async #git(...args) {
    return (await this.#run(args)).stdout.trim();
  }

  #run(args) {
    const config = [
      'user.name=reviewer',
      'user.email=reviewer@example.com',
      `http.extraHeader=Authorization: token ${this.#gitea.tokens.reviewer}`,
    ];
    return execa('git', [...config.flatMap((setting) => ['-c', setting]), ...args], {
      cwd: this.#clone,
      env: {
        PATH: process.env.PATH,
        HOME: this.#gitea.folder,
        GIT_CONFIG_GLOBAL: '/dev/null',
        GIT_CONFIG_NOSYSTEM: '1',
        GIT_TERMINAL_PROMPT: '0',
      },
      extendEnv: false,
      stripFinalNewline: false,
    });
  }
}
