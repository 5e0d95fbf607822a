import { randomUUID } from 'node:crypto';
import { readdir, rename, stat, utimes } from 'node:fs/promises';
import path from 'node:path';
import { describeError } from '../protocol/errors.ts';
import { isClone } from '../protocol/events.ts';
import type { Changes, Checkpoint, Host, TurnFiles } from '../protocol/hosts.ts';
import type { Log } from '../protocol/operations.ts';
import type { SandboxMode } from '../protocol/request.ts';
import { realHome, type SandboxPolicy } from '../sandbox/index.ts';
import type { Clones } from './clones.ts';
import type { Environments } from './environments.ts';
import { foldersOf, hasFiles, placementOf, removeTree, sandboxIdOf, threadsFolder } from './folders.ts';
import { OpenSnapshots } from './open-snapshots.ts';
import { Preparer, type History, type Prepared } from './prepare.ts';
import type { Setups, SetupTarget } from './setup/setups.ts';

const MAX_PATCH_BYTES = 32 * 1024 * 1024;
/** Snapshots have each version of a file whole until they are compacted, which a short thread need not wait for. */
const TURNS_PER_COMPACTION = 8;

interface WorkspacesParts {
  host: Host;
  environments: Environments;
  clones: Clones;
  setups: Setups;
  log: Log;
}

/** The files of the threads on this host. */
export class Workspaces {
  readonly host: Host;
  readonly environments: Environments;
  readonly setups: Setups;
  readonly #clones: Clones;
  readonly #log: Log;
  readonly #snapshots: OpenSnapshots;
  readonly #preparer: Preparer;

  constructor({ host, environments, clones, setups, log }: WorkspacesParts) {
    this.host = host;
    this.environments = environments;
    this.setups = setups;
    this.#clones = clones;
    this.#log = log;
    this.#snapshots = new OpenSnapshots(host, log);
    this.#preparer = new Preparer({ host, environments, clones, setups, snapshots: this.#snapshots, log });
  }

  /** Whether the turn's files are on this host's disk. */
  has(turn: TurnFiles): boolean {
    return hasFiles(this.host, turn);
  }

  /** Gets the turn's files ready here. Where an environment's setup has to run, that takes one call before it and one after. */
  prepare(turn: TurnFiles, history: History, signal: AbortSignal): Promise<Prepared> {
    return this.#preparer.prepare(turn, history, signal);
  }

  policyOf(turn: TurnFiles, mode: SandboxMode): SandboxPolicy {
    const { home, tmp } = foldersOf(this.host, turn);
    const sandbox = this.environments.sandboxOf(turn.environment);
    const { pass_env, allow_hosts, writable_roots, hidden_paths, git_write, unix_sockets } = sandbox;
    const { memory, max_processes, disk } = sandbox;
    const { env, start } = this.environments.get(turn.environment) ?? {};
    const workspace = placementOf(turn).path;
    const resolve = (written: string) => path.resolve(workspace, written.replace(/^~(?=\/|$)/, realHome()));
    return {
      id: sandboxIdOf(turn),
      mode,
      workspace,
      home,
      tmp,
      hiddenPaths: [...this.host.privatePaths, ...hidden_paths.map(resolve)],
      writableRoots: writable_roots.map(resolve),
      cwd: turn.subdir && path.resolve(workspace, turn.subdir),
      gitWrite: git_write ?? isClone(turn.workspace),
      allowHosts: allow_hosts,
      passEnv: pass_env,
      // An unconfined command has the worker's own HOME, where setup must neither install nor leave a token.
      env: { ...env, ...(mode === 'danger-full-access' && turn.placement?.environmentSetup && { HOME: home }) },
      start,
      unixSockets: unix_sockets,
      limits: { memoryBytes: memory, maxProcesses: max_processes, diskBytes: disk },
    };
  }

  /** What the turn's environment is to set up. */
  setupTargetOf(turn: TurnFiles): SetupTarget {
    const { path: folder, baseTree: tree, environmentSetup } = placementOf(turn);
    if (environmentSetup?.type !== 'due') throw new Error(`The files of turn ${turn.turnId} await no setup.`);
    return {
      turn,
      environment: environmentSetup.environment,
      folder,
      tree,
      snapshots: this.#snapshots.of(turn),
    };
  }

  /** The id of a tree that holds the turn's files as they are now. */
  snapshot(turn: TurnFiles): Promise<string> {
    return this.#snapshots.of(turn).take();
  }

  /** Applies a patch of working bytes to the turn's files, or throws and leaves them as they were. */
  apply(turn: TurnFiles, patch: Buffer): Promise<void> {
    return this.#snapshots.of(turn).apply(patch);
  }

  /** The patches that lead to `tree`. */
  async changesUpTo(turn: TurnFiles, tree: string): Promise<Changes> {
    const { copy, baseCommit, baseTree, startTree } = placementOf(turn);
    const snapshots = this.#snapshots.of(turn);
    const diffFrom = (from: string) => snapshots.gitDiff(from, tree, baseCommit, MAX_PATCH_BYTES);
    const own = await diffFrom(startTree);
    if (turn.isAgent) return { tree, own };
    const ofThread = baseTree === startTree ? undefined : await diffFrom(baseTree);
    if (!copy) return { tree, own, ofThread };

    const earlier = await snapshots.rawDiff(baseTree, startTree, MAX_PATCH_BYTES);
    const latest =
      own.isRaw && earlier.tree === startTree ? own : await snapshots.rawDiff(earlier.tree, tree, MAX_PATCH_BYTES);
    return { tree, own, ofThread, checkpoint: { earlier, own: latest, tree: latest.tree } };
  }

  isRestorable(turn: TurnFiles, checkpoint: Checkpoint | undefined): Promise<boolean> {
    return this.#snapshots.isRestorable(turn, checkpoint);
  }

  /** Removes what lasts only as long as the turn. */
  async release(turn: TurnFiles): Promise<void> {
    this.setups.release(turn);
    const snapshots = this.#snapshots.close(turn);
    await removeTree(foldersOf(this.host, turn).tmp);
    if (turn.ordinal % TURNS_PER_COMPACTION !== 0) return;
    await snapshots?.compact().catch((error: unknown) => {
      this.#log.warn({ turnId: turn.turnId, error: describeError(error) }, 'could not compact the snapshots');
    });
  }

  /** Removes the folders of threads, and the caches of repositories, that were not used for `idleMs`. */
  async removeIdle(idleMs: number, mayRemove: (threadUid: string) => Promise<boolean>): Promise<void> {
    const threads = threadsFolder(this.host);
    for (const uid of await readdir(threads).catch(() => [])) {
      const folder = path.join(threads, uid);
      const touched = (await stat(folder).catch(() => undefined))?.mtimeMs ?? Infinity;
      if (Date.now() - touched < idleMs) continue;
      if (!(await mayRemove(uid))) {
        // Finding that out can take a snapshot, so it is not asked again at every sweep.
        await utimes(folder, new Date(), new Date());
        continue;
      }
      // Renamed first, so that a turn that starts just now finds all of it or nothing.
      const trash = path.join(threads, randomUUID());
      await rename(folder, trash);
      await removeTree(trash);
    }
    await this.#clones.removeIdle(idleMs);
    await this.setups.trimCache();
  }
}
