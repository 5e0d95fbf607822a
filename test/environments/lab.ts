import { storeLocation } from '../../store/location.ts';
import { exec, reply, say } from '../../testing/index.ts';
import { Shell } from '../support/cli.ts';
import { Lab } from '../support/lab.ts';

export const TOKEN = 'registry-token-0123456789';

/**
 * A repository with the environment `app`, whose setup counts its runs and then runs `install.sh`. The model runs the
 * last prompt as a command, and then answers.
 */
export class EnvironmentLab extends Lab {
  static async with(install, { app = {}, others = {}, worker = {}, files = {} } = {}) {
    const lab = await this.create((request) => {
      const [, id, cmd] = [...request.text.matchAll(/run<(\d+):(.*?)>run/g)].at(-1) ?? [];
      return !cmd || request.outputOf(`c${id}`) ? reply(say('Done.')) : reply(exec(`c${id}`, atob(cmd)));
    });
    lab.env.REGISTRY_TOKEN = TOKEN;
    const all = {
      '.gitignore': 'deps\n',
      lock: 'one\n',
      'install.sh': install.replaceAll('$OUT', lab.outside),
      ...files,
    };
    for (const [name, text] of Object.entries(all)) lab.write(name, text);
    lab.commit();
    const setup = `echo x >> ${lab.outside}/runs; sh -e install.sh`;
    const table = { setup, setup_env: ['REGISTRY_TOKEN'], writable_roots: [lab.outside] };
    const environments = { app: { ...table, ...app } };
    for (const [name, own] of Object.entries(others)) environments[name] = { ...table, ...own };
    lab.configure({ environments, worker: { restore_after: '200ms', ...worker } });
    await lab.connect();
    return lab;
  }

  #prompts = 0;

  get runs() {
    return this.lines(`${this.outside}/runs`);
  }

  /** Starts a turn that runs `cmd`: on a clone and in `app`, unless it is a resume. */
  ask(cmd, fields = {}) {
    const start = fields.resume ? {} : { workspace: { git: { url: `file://${this.workspace}` } }, environment: 'app' };
    return this.begin({ ...start, prompt: `run<${++this.#prompts}:${btoa(cmd)}>run`, ...fields });
  }

  /** The whole turn, with what its command printed and the outcomes of its calls. */
  async turn(cmd, fields) {
    return summarize(await (await this.ask(cmd, fields)).ended);
  }

  async moveTo(host) {
    await this.worker.drain({ graceMs: 0 });
    await this.startWorker({ host });
  }

  /** A worker that can be killed. */
  async spawnWorker() {
    const env = {
      ...this.env,
      PAWL_STORE: storeLocation(this.env),
      TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS,
    };
    return (await Shell.create()).pawl(['worker', '--task-queue', this.taskQueue], env).child;
  }
}

export function summarize(turn) {
  const ends = turn.all('ToolCallEnd');
  return Object.assign(turn, {
    calls: ends.map(({ tool, outcome }) => `${tool} ${outcome}`),
    printed: ends.findLast(({ tool }) => tool === 'exec_command')?.output.split('Output:\n')[1],
    warnings: turn.all('Warning').map(({ message }) => message),
  });
}
