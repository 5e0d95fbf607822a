import fs from 'node:fs';
import path from 'node:path';
import { execa } from 'execa';
import { connect } from 'pawl';
import { stringify } from 'smol-toml';
import { findProgram } from '../dist/workers/programs.js';
import { createPostgres } from '../test/support/postgres-server.js';
import { Host } from './host.js';
import { temporalServer } from './temporal-server.js';
import { until } from './time.js';

export const MAX_RETRIES = 3;
/** Shorter than the defaults, so that an outage of a few seconds falls on either side of them. */
export const LEASE_MS = 3000;
const RESTORE_AFTER = '4s';

const isForeign = ([name]) => /^(PAWL_(?!TEMPORAL_BIN)|TEMPORAL_|OPENAI_|ANTHROPIC_|GIT_)|_proxy$/i.test(name);

/** PostgreSQL, Temporal, three hosts, a repository and a client, all in one folder. */
export class Cluster {
  hosts = [];
  #starting;

  constructor() {
    // The sandbox has a /tmp of its own.
    this.root = fs.realpathSync(fs.mkdtempSync('/var/tmp/pawl-chaos-'));
    // Under root, PostgreSQL runs as another user.
    fs.chmodSync(this.root, 0o711);
    for (const name of ['evidence', 'traps', 'repository']) fs.mkdirSync((this[name] = path.join(this.root, name)));
    fs.mkdirSync((this.marks = path.join(this.evidence, 'marks')));
  }

  async start(options) {
    await (this.#starting = this.#launch(options));
    await this.temporal.start();
    this.client = await connect({ env: this.env });
    this.hosts = ['a', 'b', 'c'].map((name) => new Host(`host-${name}`, this.root, this.env));
    await this.ready();
  }

  async #launch({ modelUrl, defeatClaim }) {
    process.env.TMPDIR = this.root;
    await findProgram('bwrap', { progress: console.error });
    this.temporal = await temporalServer(this.root);
    this.postgres = await createPostgres();
    this.env = {
      ...Object.fromEntries(Object.entries(process.env).filter((entry) => !isForeign(entry))),
      PAWL_CONFIG: this.#writeConfig(modelUrl),
      PAWL_STORE: this.postgres.url,
      TEMPORAL_ADDRESS: this.temporal.address,
      CHAOS_TRAPS: this.traps,
      CHAOS_DEFEAT_CLAIM: defeatClaim ? '1' : '',
    };
    await this.#makeRepository();
  }

  #writeConfig(modelUrl) {
    const file = path.join(this.root, 'config.toml');
    const config = {
      model: 'scripted',
      provider: 'scripted',
      providers: { scripted: { base_url: modelUrl, max_retries: MAX_RETRIES } },
      sandbox: { writable_roots: [this.marks] },
      worker: { lease_ms: LEASE_MS, restore_after: RESTORE_AFTER },
    };
    fs.writeFileSync(file, stringify(config));
    return file;
  }

  async #makeRepository() {
    const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: '/dev/null' };
    const git = execa({ cwd: this.repository, env, extendEnv: false });
    fs.writeFileSync(path.join(this.repository, 'notes'), '');
    await git`git init --quiet --initial-branch main`;
    await git`git add notes`;
    await git`git -c user.name=chaos -c user.email=chaos@example.com commit --quiet --message Start`;
  }

  ready() {
    return until(`the workers (see ${this.evidence})`, () => {
      this.checkPreload();
      return this.hosts.every((host) => host.isReady);
    });
  }

  checkPreload() {
    const complaint = path.join(this.traps, 'broken');
    if (fs.existsSync(complaint)) throw new Error(fs.readFileSync(complaint, 'utf8'));
  }

  /** Ends every process, and removes every file but, if asked, the evidence. */
  async remove({ keepEvidence }) {
    await this.#starting?.catch(() => {});
    await Promise.allSettled([
      ...this.hosts.map((host) => host.close()),
      this.temporal?.remove(),
      this.postgres?.remove(),
    ]);
    const doomed = keepEvidence ? fs.readdirSync(this.root).filter((name) => name !== 'evidence') : ['.'];
    for (const name of doomed) fs.rmSync(path.join(this.root, name), { recursive: true, force: true, maxRetries: 10 });
  }
}
