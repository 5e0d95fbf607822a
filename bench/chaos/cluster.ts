// PostgreSQL, PgBouncer, Temporal, three hosts, a repository and a client, all in one folder.
import { EventEmitter, once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { connect, type ConfigInput, type PawlClient } from 'pawl';
import { stringify } from 'smol-toml';
import { commitAll, condaPackage, findProgram, isolatedEnv, PAWL } from '../shared/programs.ts';
import { LEASE_MS } from './checker/faults.ts';
import { startHost, type Version } from './host.ts';
import { createPgBouncer, findPgBouncer } from './pgbouncer.ts';
import { findRelease } from './release.ts';
import { createPostgres, createTemporal, findPostgres } from './servers.ts';

export { LEASE_MS };
export const MAX_RETRIES = 3;
/** Shorter than the default, so that a host's absence falls on either side of it. */
const RESTORE_AFTER = '4s';
const NO_METADATA = { AWS_EC2_METADATA_DISABLED: 'true', METADATA_SERVER_DETECTION: 'none' };

/** The cluster has no network to install anything from, so this comes first. */
export function installPrograms(): void {
  findRelease();
  findProgram('temporal');
  findProgram('bwrap');
  findPostgres();
  findPgBouncer();
  condaPackage('gitea');
}

export type Folders = ReturnType<typeof createFolders>;

export function createFolders() {
  // The sandbox has a /tmp of its own.
  const root = fs.realpathSync(fs.mkdtempSync('/var/tmp/pawl-chaos-'));
  // Under root, PostgreSQL runs as another user.
  fs.chmodSync(root, 0o711);
  const make = (name: string) => (fs.mkdirSync(path.join(root, name)), path.join(root, name));
  const evidence = make('evidence');
  return { root, evidence, marks: make('evidence/marks'), traps: make('traps'), repository: make('repository') };
}

interface ClusterOptions {
  modelUrl: string;
  defeatClaim?: boolean;
  /** More tables for the workers' configuration. Workers of the earlier release do not get them. */
  config?: ConfigInput;
  /** More variables for the workers and the client. */
  env?: NodeJS.ProcessEnv;
  /** Is told how to end each process before that starts, since the run can be broken off at any moment. */
  atExit: (close: () => Promise<unknown>) => void;
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

export async function startCluster(folders: Folders, options: ClusterOptions) {
  const { modelUrl, defeatClaim, atExit } = options;
  const { root, evidence, repository } = folders;
  process.env.TMPDIR = root;
  fs.writeFileSync(path.join(repository, 'notes'), '');
  commitAll(repository);

  const postgres = await createPostgres(root, path.join(evidence, 'postgres.log'));
  atExit(() => postgres.close('SIGQUIT'));
  const temporal = await createTemporal(root, path.join(evidence, 'temporal.log'));
  atExit(() => temporal.close('SIGKILL'));
  const pgbouncer = await createPgBouncer(root, path.join(evidence, 'pgbouncer.log'), postgres.url);
  atExit(() => pgbouncer.close('SIGKILL'));
  await Promise.all([postgres.start().then(pgbouncer.start), temporal.start()]);

  const config: ConfigInput = {
    model: 'scripted',
    provider: 'scripted',
    providers: { scripted: { base_url: modelUrl, max_retries: MAX_RETRIES } },
    sandbox: { writable_roots: [folders.marks] },
    worker: { lease_ms: LEASE_MS, restore_after: RESTORE_AFTER },
  };
  function versionOf(name: string, command: string, tables: Table): Version {
    const file = path.join(root, `${name}.toml`);
    fs.writeFileSync(file, stringify(tables));
    return { command, config: file, store: postgres };
  }
  const release = findRelease();
  const earlier = versionOf('earlier', release.command, config);
  const current = versionOf('config', PAWL, merged(config, options.config ?? {}));
  const env = {
    ...isolatedEnv(),
    ...NO_METADATA,
    ...options.env,
    PAWL_STORE: postgres.url,
    TEMPORAL_ADDRESS: temporal.address,
    CHAOS_TRAPS: folders.traps,
    CHAOS_DEFEAT_CLAIM: defeatClaim ? '1' : '',
  };
  // The current client would migrate the store, and no worker of the earlier release could then start.
  let newest = await release.connect({ env: { ...env, PAWL_CONFIG: earlier.config } });
  const client = forwardingTo(() => newest);

  // The earlier release does not work behind PgBouncer, so its host moves there with the upgrade.
  const hosts = Object.entries({ 'host-a': postgres, 'host-b': postgres, 'host-c': pgbouncer }).map(
    ([name, store], number) => {
      const host = startHost({ name, number, folders, env, earlier, current: { ...current, store } });
      atExit(host.close);
      return host;
    },
  );
  const ready = () => Promise.all(hosts.map((host) => host.ready()));
  await ready();

  const progress = new EventEmitter<{ upgraded: [] }>();
  /** Until it resolves, turns may use only what the earlier release has. */
  const upgraded = once(progress, 'upgraded').then(() => {});
  /** The last step of the upgrade. The earlier client goes on following the turns that it started. */
  async function upgradeClient(): Promise<void> {
    newest = await connect({ env: { ...env, PAWL_CONFIG: current.config } });
    progress.emit('upgraded');
  }

  return { ...folders, postgres, pgbouncer, temporal, client, hosts, ready, upgradeClient, upgraded };
}

function forwardingTo(newest: () => PawlClient): PawlClient {
  return new Proxy({} as PawlClient, {
    get(_target, name) {
      const value: unknown = Reflect.get(newest(), name);
      return typeof value === 'function' ? value.bind(newest()) : value;
    },
  });
}

type Table = Record<string, unknown>;
const isTable = (value: unknown): value is Table => value?.constructor === Object;

function merged(base: Table, extra: Table): Table {
  const entries = Object.entries(extra).map(([key, value]) => {
    const old = base[key];
    return [key, isTable(old) && isTable(value) ? merged(old, value) : value];
  });
  return { ...base, ...Object.fromEntries(entries) };
}
