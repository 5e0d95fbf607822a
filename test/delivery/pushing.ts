import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { exec, reply, say } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';

const GIT_ENV = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' };
let prompts = 0;

/** The prompt that has `obedient` run this command. */
export const running = (cmd) => `run<${++prompts}:${Buffer.from(cmd).toString('base64')}>run`;

export function obedient(request) {
  const [, id, cmd] = [...request.text.matchAll(/run<(\d+):(.*?)>run/g)].at(-1);
  if (request.outputOf(`c${id}`)) return reply(say('Change the files\n\nAs asked.'));
  return reply(exec(`c${id}`, Buffer.from(cmd, 'base64').toString()));
}

export function expectRefused({ error }, why) {
  expect(error).toMatchObject({ code: 'DeliveryRefused', message: expect.stringMatching(why) });
}

/** A bare remote, a person's clone of it, and the lab's workspace as another clone. Threads push to `work`. */
export class PushLab extends Lab {
  /** `start` is a command that makes the first commit's files. */
  static async with(start = 'seq 20 > a; seq 20 > b', config = {}) {
    const lab = await this.create(obedient);
    lab.bare = path.join(lab.root, 'remote.git');
    lab.url = `file://${lab.bare}`;
    lab.sh(`git init -q --bare -b main ${lab.bare}; git init -q -b main; git remote add origin ${lab.url}`);
    lab.sh(`${start}; git add -A; git commit -qm Start; git push -q origin main`);
    lab.sh(`git remote add origin ${lab.url}; git pull -q origin main`, lab.workspace);
    lab.configure({ worker: { restore_after: '200ms' }, ...config });
    await lab.connect();
    await lab.startWorker();
    return lab;
  }

  /** As the person, in their clone unless `cwd` says otherwise. */
  sh(script, cwd = this.outside) {
    const env = { ...GIT_ENV, HOME: this.root };
    for (const role of ['AUTHOR', 'COMMITTER'])
      Object.assign(env, { [`GIT_${role}_NAME`]: 'person', [`GIT_${role}_EMAIL`]: 'person@example.com' });
    return execFileSync('sh', ['-ec', script], { cwd, env, encoding: 'utf8', stdio: 'pipe' }).trim();
  }

  remote = (args) => this.sh(`git ${args}`, this.bare);

  /** The person pushes one commit. A new branch starts from main. */
  person(branch, script) {
    const start = `$(git rev-parse -q --verify origin/${branch} || echo origin/main)`;
    this.sh(`git fetch -qp; git checkout -qfB ${branch} ${start}; ${script}`);
    return this.sh(`git add -A; git commit -qm Person --allow-empty; git push -q origin ${branch}; git rev-parse HEAD`);
  }

  changed = (branch = 'work') => this.remote(`diff --name-only --no-renames main...${branch}`).split('\n');
  commits = (branch = 'work') => Number(this.remote(`rev-list --count --first-parent main..${branch}`));
  branches = () => fs.readdirSync(path.join(this.bare, 'refs/heads'));

  /** Runs a turn, on a clone unless it resumes or names a workspace. Gives its last event, with `id` and `turn`. */
  async ask(cmd, fields = {}) {
    const start = fields.resume ? {} : { workspace: { git: { url: this.url } }, push: true, branch: 'work' };
    const turn = await this.run({ ...start, prompt: running(cmd), ...fields });
    return { ...turn.last, id: turn.id, turn };
  }

  /** The same, for a turn that must be delivered. */
  async pushed(cmd, fields) {
    const end = await this.ask(cmd, fields);
    assert.equal(end.error, null);
    assert.equal(end.delivery.commit, this.remote(`rev-parse ${end.delivery.branch}`));
    return end;
  }

  /** The fields for a turn in the workspace, or in a clone. */
  in = (kind) => (kind === 'folder' ? { workspace: { path: this.workspace } } : {});

  deliver = (id, options) => this.client.get(id).deliver(options);
}
