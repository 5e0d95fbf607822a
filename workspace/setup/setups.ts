import { createHash } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import picomatch from 'picomatch';
import { describeError } from '../../protocol/errors.ts';
import { isClone } from '../../protocol/events.ts';
import type { Host, TurnFiles } from '../../protocol/hosts.ts';
import { oneLine } from '../../protocol/text.ts';
import type { Lock, SandboxPolicy } from '../../sandbox/index.ts';
import type { Environments } from '../environments.ts';
import { foldersOf, removeTree } from '../folders.ts';
import { bytesOf, toBytePath, type BytePath } from '../git.ts';
import type { LayeredSnapshots } from '../layered-snapshots.ts';
import type { Checkout, SetupResult } from './archive.ts';
import { SetupCache } from './cache.ts';
import { unless, walk, wasWritten } from './files.ts';
import { scrub } from './scrub.ts';

/** Raise it when entries change their layout or their meaning. */
const CACHE_FORMAT = 1;

/** Files that no model has changed, and the environment that is to set them up. */
export interface SetupTarget {
  turn: TurnFiles;
  environment: string;
  folder: string;
  snapshots: LayeredSnapshots;
  /** The files before setup. */
  tree: string;
}

/** A turn's right to fill an entry of the cache, from its miss until its setup has ended. */
interface Reservation {
  key: string;
  lock: Lock;
  checkout: Checkout;
  notes: string[];
}

/** All that comes before and after the command of an environment's setup. The command itself is a claimed call. */
export class Setups {
  readonly #host: Host;
  readonly #environments: Environments;
  readonly #cache: SetupCache;
  readonly #reservations = new Map<string, Reservation>();

  constructor(host: Host, environments: Environments, cacheBytes: number) {
    this.#host = host;
    this.#environments = environments;
    this.#cache = new SetupCache(path.join(host.home, 'setup-cache'), cacheBytes);
  }

  /** True if the cache has set the clone up. Otherwise the command must run, and other turns with its key wait for that. */
  async fromCache({ turn, environment, snapshots, tree }: SetupTarget, signal: AbortSignal): Promise<boolean> {
    this.release(turn);
    const table = this.#environments.get(environment);
    if (!table?.cache_key || !isClone(turn.workspace)) return false;
    const { root, clone } = foldersOf(this.#host, turn);
    const files = [...(await snapshots.filesOf(tree))];
    const isKey = matcherOf(table.cache_key);
    const keyFiles = files.filter(([file]) => isKey(bytesOf(file).toString()));
    const key = createHash('sha256')
      .update(JSON.stringify([CACHE_FORMAT, this.#host.home, process.arch, turn.workspace.git.url, table, keyFiles]))
      .digest('hex');
    const tracked = new Map(files.map(([file, entry]) => [`${path.basename(clone)}/${file}`, entry]));
    const checkout = { root, threadUid: turn.threadUid, tracked };

    const lookup = await this.#cache.lookUp(key, checkout, signal);
    if (lookup.type === 'hit') {
      await snapshots.recordSetup(tree);
      return true;
    }
    const isIdle = keyFiles.length === 0 && table.cache_key.length > 0;
    const notes = isIdle ? ['cache_key matches no file of the repository, so no commit renews the cache.'] : [];
    if (lookup.lock) this.#reservations.set(turn.turnId, { key, lock: lookup.lock, checkout, notes });
    return false;
  }

  /** Marks the start of the command, and gives the sandbox that it runs in, in place of the turn's `policy`. */
  async begin({ turn, environment }: SetupTarget, policy: SandboxPolicy): Promise<SandboxPolicy> {
    const { home, setupTmp, setupMark } = foldersOf(this.#host, turn);
    await Promise.all([home, setupTmp].map(removeTree));
    await Promise.all([home, setupTmp].map((own) => fs.mkdir(own, { mode: 0o700 })));
    await fs.writeFile(setupMark, environment);
    const isConfined = policy.mode !== 'danger-full-access';
    return {
      ...policy,
      id: `${policy.id}/setup`,
      mode: isConfined ? 'workspace-write' : policy.mode,
      tmp: setupTmp,
      // The cache is of the whole repository, and never has .git.
      cwd: undefined,
      gitWrite: false,
      start: undefined,
      allowHosts: [...(policy.allowHosts ?? []), ...(this.#environments.get(environment)?.setup_hosts ?? [])],
      env: {
        ...policy.env,
        ...(!isConfined && { TMPDIR: setupTmp }),
        ...this.#environments.setupVariables(environment),
      },
    };
  }

  /** Once the command has succeeded and its processes are gone. Returns what the operator should know, in sentences. */
  async finish(target: SetupTarget, signal: AbortSignal): Promise<string[]> {
    const { turn, folder, snapshots, tree } = target;
    const { scrubbed, sinceMs } = await this.removeSecrets(turn, folder);
    const notes = scrubbed.length
      ? [`A value of setup_env was taken out of: ${oneLine(scrubbed.join(', '), 1000)}.`]
      : [];
    const replaced = await snapshots.recordSetup(tree);
    const reservation = this.#reservations.get(turn.turnId);
    if (!reservation) return notes;
    try {
      const found = await this.#walk(turn, folder, sinceMs);
      const result: SetupResult = {
        found,
        sinceMs,
        replaced: replaced.map((file) => `${path.basename(folder)}/${file}`),
      };
      if (!(await this.#cache.store(reservation.key, reservation.checkout, result, signal)))
        notes.push('The result is not cached, because it is larger than [worker] setup_cache_size.');
    } catch (error) {
      notes.push(`The result is not cached: ${describeError(error)}`);
    }
    return [...notes, ...reservation.notes];
  }

  /** Takes the values of `setup_env` out of what the thread's last setup wrote, unless that has been done. */
  async removeSecrets(turn: TurnFiles, folder: string): Promise<{ scrubbed: string[]; sinceMs: number }> {
    const { home, setupTmp, setupMark } = foldersOf(this.#host, turn);
    const sinceMs = (await fs.stat(setupMark).catch(unless('ENOENT')))?.mtimeMs;
    if (sinceMs === undefined) return { scrubbed: [], sinceMs: 0 };
    const secrets = this.#environments.secrets([await fs.readFile(setupMark, 'utf8')]);
    const found = secrets.length ? await this.#walk(turn, folder, sinceMs) : [];
    const written = found.filter(({ stats }) => wasWritten(stats, sinceMs));
    const scrubbed = (await scrub(written, secrets)).map((file) => bytesOf(file).toString());
    await removeTree(setupTmp);
    await fs.rm(setupMark);
    return { sinceMs, scrubbed: scrubbed.map((file) => file.replace(home, '~').replace(`${folder}/`, '')) };
  }

  /** Lets the turns go on that wait for this one's setup. */
  release({ turnId }: TurnFiles): void {
    this.#reservations.get(turnId)?.lock.release();
    this.#reservations.delete(turnId);
  }

  close(): void {
    for (const { lock } of this.#reservations.values()) lock.release();
    this.#reservations.clear();
  }

  trimCache(): Promise<void> {
    return this.#cache.trim();
  }

  #walk(turn: TurnFiles, folder: string, sinceMs: number) {
    const roots: BytePath[] = [folder, foldersOf(this.#host, turn).home].map(toBytePath);
    return walk(roots, this.#host.privatePaths.map(toBytePath), sinceMs);
  }
}

/** A pattern that names a folder stands for all in it, and one that starts with `!` takes files out. */
function matcherOf(patterns: string[]): (file: string) => boolean {
  const expand = (pattern: string) => {
    const plain = pattern.replace(/^!?(?:\.?\/)?|\/$/g, '') || '**';
    return [plain, `${plain}/**`];
  };
  const ignore = patterns.filter((pattern) => pattern.startsWith('!')).flatMap(expand);
  return picomatch(patterns.filter((pattern) => !pattern.startsWith('!')).flatMap(expand), { dot: true, ignore });
}
