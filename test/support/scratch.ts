import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach } from '@jest/globals';
import { stringify } from 'smol-toml';
import { ScriptedModel } from '../../testing/index.ts';

export const KEY = 'sk-test-4f9a1c7e2b8d6035';

/** Leaves one mark, prints a line, and then ticks for a minute. */
export const LONG_COMMAND =
  'echo x >> marks; echo started-up; for i in $(seq 1200); do echo >> ticks; sleep 0.05; done';

export async function until(what, check, limitMs = 45_000) {
  for (const end = Date.now() + limitMs; Date.now() < end; await sleep(20)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`Gave up waiting for ${what}.`);
}

let cleanups = [];

/** Runs after the current test, in reverse order. */
export const afterTest = (cleanup) => void cleanups.push(cleanup);

afterEach(async () => {
  const due = cleanups.reverse();
  cleanups = [];
  const failures = [];
  for (const cleanup of due) await (async () => cleanup())().catch((error) => failures.push(error));
  if (failures.length) throw failures[0];
});

/** One test's files and model: a git workspace, a folder outside it, a PAWL_HOME and a configuration. */
export class Scratch {
  static async create(script = []) {
    const model = await ScriptedModel.start(script);
    const scratch = new this(model);
    afterTest(async () => {
      await model.close();
      fs.rmSync(scratch.root, { recursive: true, force: true, maxRetries: 5 });
      if (model.malformed.length) throw new Error(`The model got a malformed request: ${model.malformed.join('; ')}`);
    });
    return scratch;
  }

  constructor(model) {
    this.model = model;
    // The sandbox has a /tmp of its own, where a write outside the workspace would not be denied.
    this.root = fs.realpathSync(fs.mkdtempSync('/var/tmp/pawl-test-'));
    for (const name of ['workspace', 'outside']) fs.mkdirSync((this[name] = path.join(this.root, name)));
    this.git('init', '--quiet', '--initial-branch', 'main');
    const isForeign = ([name]) =>
      /^(PAWL_(?!TEMPORAL_BIN)|TEMPORAL_|OPENAI_|ANTHROPIC_|GITHUB_|AWS_|GOOGLE_|CLOUD_ML_|OTEL_|TRACEPARENT$)|_proxy$/i.test(
        name,
      );
    this.env = {
      ...Object.fromEntries(Object.entries(process.env).filter((entry) => !isForeign(entry))),
      PAWL_HOME: path.join(this.root, 'home'),
      PAWL_CONFIG: path.join(this.root, 'config.toml'),
      TEST_API_KEY: KEY,
      // No test may find the cloud identity of the machine that it runs on.
      AWS_EC2_METADATA_DISABLED: 'true',
      METADATA_SERVER_DETECTION: 'none',
    };
    this.configure();
  }

  /** `provider` is added to the scripted provider's table, and the rest to the top of the file. */
  configure({ provider = {}, providers = {}, ...rest } = {}) {
    const scripted = { base_url: this.model.url, api_key_env: 'TEST_API_KEY', ...provider };
    const config = { model: 'scripted', provider: 'scripted', ...rest, providers: { scripted, ...providers } };
    fs.writeFileSync(this.env.PAWL_CONFIG, stringify(config));
  }

  get requests() {
    return this.model.requests;
  }

  file(name) {
    return path.resolve(this.workspace, name);
  }

  write(name, content, mode) {
    fs.mkdirSync(path.dirname(this.file(name)), { recursive: true });
    fs.writeFileSync(this.file(name), content, { mode });
    return this.file(name);
  }

  read(name) {
    return fs.existsSync(this.file(name)) ? fs.readFileSync(this.file(name), 'utf8') : undefined;
  }

  lines(name) {
    return (this.read(name) ?? '').split('\n').length - 1;
  }

  git(...args) {
    const identity = ['-c', 'user.name=test', '-c', 'user.email=test@pawl.invalid'];
    return execFileSync('git', [...identity, ...args], { cwd: this.workspace, encoding: 'utf8' });
  }

  commit() {
    this.git('add', '--all');
    this.git('commit', '--quiet', '--allow-empty', '--message', 'Start');
  }

  /** Whether LONG_COMMAND is still running. */
  async isTicking() {
    const before = this.lines('ticks');
    await sleep(400);
    return this.lines('ticks') > before;
  }
}
