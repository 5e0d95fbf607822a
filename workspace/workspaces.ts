import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { mkdir, readdir, rename, stat, utimes, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { describeError, failure } from '../protocol/errors.ts';
import {
  isAwaitingSetup,
  type Changes,
  type Checkpoint,
  type Host,
  type Placement,
  type TurnFiles,
} from '../protocol/hosts.ts';
import type { Log } from '../protocol/operations.ts';
import type { SandboxMode } from '../protocol/request.ts';
import { realHome, type SandboxPolicy } from '../sandbox/index.ts';
import type { Clones } from './clones.ts';
import type { Environments } from './environments.ts';
import { foldersOf, removeTree, resolveFolder, sandboxIdOf, setCloneAside, threadsFolder } from './folders.ts';
import { LayeredSnapshots } from './layered-snapshots.ts';
import { hasWorkInRefs, originOf } from './repository.ts';
import { restore } from './restore.ts';
import type { Setups, SetupTarget } from './setup/setups.ts';

const MAX_PATCH_BYTES = 32 * 1024 * 1024;
/** Snapshots have each version of a file whole until they are compacted, which a short thread need not wait for. */
const TURNS_PER_COMPACTION = 8;

/** What is known of a thread's files from its earlier work. */
export interface History {
  /** Where it had them last. */
  last: Placement | undefined;
  /** A restore has lost some of its work, which an old clone may still have. */
  hasLostWork: boolean;
  readCheckpoint: () => Promise<Checkpoint | undefined>;
}

interface Restore {
  /** Set when the files had to be rebuilt: the revision that they were brought to, or 0 for a bare clone. */
  restored?: number;
  /** What they lack, such as what the checkpoint could not bring back, in sentences. */
  losses?: string[];
  /** What a fresh clone lacks. */
  leftOut?: string[];
}

type Files = Pick<
  Placement,
  'path' | 'copy' | 'baseCommit' | 'baseTree' | 'startTree' | 'environmentSetup' | 'submodules'
> &
  Restore;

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
  readonly #snapshots = new LRUCache<string, LayeredSnapshots>({ max: 2000 });

  constructor({ host, environments, clones, setups, log }: WorkspacesParts) {
    this.host = host;
    this.environments = environments;
    this.setups = setups;
    this.#clones = clones;
    this.#log = log;
  }

  /** Whether the turn's files are on this host's disk. */
  has(turn: TurnFiles): boolean {
    const { placement } = turn;
    if (placement?.hostId !== this.host.id) return false;
    const { snapshots, copyFile, clone } = foldersOf(this.host, turn);
    if (!placement.copy) return existsSync(snapshots);
    return existsSync(clone) && existsSync(copyFile) && readFileSync(copyFile, 'utf8') === placement.copy;
  }

  /** Gets the turn's files ready here. Where an environment's setup has to run, that takes one call before it and one after. */
  async prepare(turn: TurnFiles, history: History, signal: AbortSignal): Promise<{ placement: Placement } & Restore> {
    const isSuperseded = history.hasLostWork && !this.has({ ...turn, placement: history.last ?? null });
    const aside = isSuperseded ? await setCloneAside(this.host, turn) : undefined;
    const { restored, losses = [], leftOut, ...files } = await this.#findOrClone(turn, history, signal);
    if (aside) losses.push(`An earlier clone, which may have work that was lost, is kept on this host at ${aside}.`);
    const { home, tmp } = foldersOf(this.host, turn);
    await Promise.all([home, tmp].map((own) => mkdir(own, { recursive: true, mode: 0o700 })));
    const { id: hostId, name: hostName, queue: hostQueue } = this.host;
    const { last } = history;
    const isSame = restored === undefined && last?.hostId === hostId && !isAwaitingSetup(files);
    const setUpWith = isSame ? last.setUpWith : undefined;
    const environmentCheck = this.environments.get(turn.environment)?.check;
    // Read once, before any model can have changed it.
    const origin = last || 'git' in turn.workspace ? last?.origin : await originOf(files.path, files.baseCommit);
    return {
      placement: { ...files, hostId, hostName, hostQueue, setUpWith, environmentCheck, origin },
      restored,
      losses,
      leftOut,
    };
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
      gitWrite: git_write ?? 'git' in turn.workspace,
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
      snapshots: this.#snapshotsOf(turn, folder),
    };
  }

  /** The id of a tree that holds the turn's files as they are now. */
  snapshot(turn: TurnFiles): Promise<string> {
    return this.#snapshotsOf(turn, placementOf(turn).path).take();
  }

  /** Applies a patch of working bytes to the turn's files, or throws and leaves them as they were. */
  apply(turn: TurnFiles, patch: Buffer): Promise<void> {
    return this.#snapshotsOf(turn, placementOf(turn).path).apply(patch);
  }

  /** The patches that lead to `tree`. */
  async changesUpTo(turn: TurnFiles, tree: string): Promise<Changes> {
    const { path: folder, copy, baseCommit, baseTree, startTree } = placementOf(turn);
    const snapshots = this.#snapshotsOf(turn, folder);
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

  /** Whether a fresh clone and `checkpoint` give exactly the files of the turn's clone. It is tried, not assumed. */
  async isRestorable(turn: TurnFiles, checkpoint: Checkpoint | undefined): Promise<boolean> {
    if (isAwaitingSetup(turn.placement) || !existsSync(foldersOf(this.host, turn).clone)) return true;
    const { path: folder, baseTree, baseCommit } = placementOf(turn);
    const snapshots = this.#snapshotsOf(turn, folder);
    try {
      const rebuilt = await snapshots.treeAfter(baseTree, checkpoint ? [checkpoint.earlier, checkpoint.own] : []);
      if (rebuilt !== (await snapshots.take())) throw new Error('it gives other files');
      if (await hasWorkInRefs(folder, baseCommit)) throw new Error('it has neither stashes nor other branches');
      return true;
    } catch (error) {
      const fields = { turnId: turn.turnId, folder, error: describeError(error) };
      this.#log.warn(fields, 'an idle clone is kept, because its checkpoint does not restore it');
      return false;
    }
  }

  /** Removes what lasts only as long as the turn. */
  async release(turn: TurnFiles): Promise<void> {
    this.setups.release(turn);
    const { snapshots: gitDir, tmp } = foldersOf(this.host, turn);
    const snapshots = this.#snapshots.get(gitDir);
    this.#snapshots.delete(gitDir);
    await removeTree(tmp);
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

  async #findOrClone(turn: TurnFiles, history: History, signal: AbortSignal): Promise<Files> {
    const { workspace } = turn;
    const kept = this.has({ ...turn, placement: history.last ?? null }) ? history.last : undefined;
    if (turn.isAgent && !kept)
      throw failure('WorkspaceUnavailable', "The files of the sub-agent's parent are gone from this host.");
    if (kept && turn.placement)
      return kept.environmentSetup?.type === 'ran' ? this.#afterSetup(turn, kept, history) : kept;
    if ('path' in workspace) return this.#folder(turn, workspace.path, history.last, kept);
    if (!kept || isAwaitingSetup(kept)) return this.#clone(turn, workspace.git, history, signal);

    // Another environment's setup needs the base commit, so the clone is rebuilt, unless that would lose work.
    const lacksSetup = this.#lacksSetup(turn, kept);
    if (lacksSetup && (await this.isRestorable({ ...turn, placement: kept }, await history.readCheckpoint())))
      return this.#clone(turn, workspace.git, history, signal);
    const files = await this.#inPlace(turn, foldersOf(this.host, turn).clone, kept);
    const losses = lacksSetup ? [notSetUp(turn, 'the clone has work that a new one would lack')] : [];
    return { ...files, environmentSetup: kept.environmentSetup, losses };
  }

  /** A user's folder cannot be taken back to an earlier state, so it is set up only before its thread first works in it. */
  async #folder(
    turn: TurnFiles,
    folder: string,
    last: Placement | undefined,
    kept: Placement | undefined,
  ): Promise<Files> {
    if (last && !isAwaitingSetup(last)) {
      const losses = this.#lacksSetup(turn, last) ? [notSetUp(turn, 'this thread has worked in the folder')] : [];
      return { ...(await this.#inPlace(turn, folder, kept)), environmentSetup: last.environmentSetup, losses };
    }
    if (last) {
      await this.setups.removeSecrets(turn, last.path);
      await this.#snapshotsOf(turn, last.path).forgetSetup();
    }
    const environmentSetup = this.#dueSetup(turn, false);
    return { ...(await this.#inPlace(turn, folder, undefined)), environmentSetup };
  }

  async #inPlace(turn: TurnFiles, folder: string, kept: Placement | undefined): Promise<Files> {
    const real = await resolveFolder(folder);
    this.#snapshots.delete(foldersOf(this.host, turn).snapshots);
    const snapshots = this.#snapshotsOf(turn, real);
    // The user may have committed what setup changed, and the diff must apply to that commit.
    if (kept?.environmentSetup && !kept.copy && kept.baseCommit !== (await snapshots.baseCommit()))
      await snapshots.forgetSetup();
    const [startTree, baseCommit] = await Promise.all([
      snapshots.take(),
      kept?.copy ? kept.baseCommit : snapshots.baseCommit(),
    ]);
    return {
      path: real,
      copy: kept?.copy ?? null,
      baseCommit,
      baseTree: kept?.baseTree ?? startTree,
      startTree,
      submodules: kept?.submodules,
    };
  }

  /** A fresh clone, set up, and then brought to the thread's checkpoint if the thread has worked elsewhere. */
  async #clone(
    turn: TurnFiles,
    source: { url: string; ref?: string },
    history: History,
    signal: AbortSignal,
  ): Promise<Files> {
    const { root, clone, copyFile } = foldersOf(this.host, turn);
    const { last } = history;
    const earlier = last?.environmentSetup;
    // Until its first setup has passed, a thread follows the ref, where the cause of a failure may have been fixed.
    const isRestore = earlier && earlier.type !== 'done' ? earlier.isRestore : last !== undefined;
    const environmentSetup = this.#dueSetup(turn, isRestore);
    const cloneAfresh = async () => {
      await removeTree(root);
      await mkdir(root, { recursive: true, mode: 0o700 });
      const asBefore = isRestore && { commit: last?.baseCommit ?? undefined, submodules: last?.submodules ?? [] };
      const cloned = await this.#clones.clone({ ...source, ...asBefore }, clone, signal);
      return { ...(await this.#inPlace(turn, clone, undefined)), ...cloned };
    };
    let files: Files = { ...(await cloneAfresh()), environmentSetup };
    if (environmentSetup) {
      const { environment } = environmentSetup;
      const target = {
        turn,
        environment,
        folder: files.path,
        tree: files.baseTree,
        snapshots: this.#snapshotsOf(turn, files.path),
      };
      if (await this.setups.fromCache(target, signal)) files = await this.#afterSetup(turn, files, history);
    } else if (isRestore) {
      files = await this.#restore(turn, files, history, cloneAfresh);
    }
    const copy = randomUUID();
    await writeFile(copyFile, copy);
    return { ...files, copy };
  }

  /** Makes files that are set up the thread's. It can be repeated, also after it was cut short. */
  async #afterSetup(turn: TurnFiles, files: Files, history: History): Promise<Files> {
    const setup = files.environmentSetup;
    if (!setup || setup.type === 'done') return files;
    const done: Files = { ...files, environmentSetup: { type: 'done', environment: setup.environment } };
    if (!setup.isRestore) return done;
    const startOver = () => this.#snapshotsOf(turn, files.path).resetTo(files.baseTree);
    await startOver();
    return this.#restore(turn, done, history, startOver);
  }

  async #restore(turn: TurnFiles, files: Files, history: History, startOver: () => Promise<unknown>): Promise<Files> {
    const checkpoint = await history.readCheckpoint();
    if (!checkpoint) return { ...files, restored: 0 };
    const { turnId } = turn;
    const snapshots = () => this.#snapshotsOf(turn, files.path);
    const onMisfit = (error: unknown) =>
      this.#log.warn({ turnId, error: describeError(error) }, 'a checkpoint does not fit');
    return {
      ...files,
      ...(await restore({ turnId, baseTree: files.baseTree, snapshots, startOver, onMisfit }, checkpoint)),
    };
  }

  /** Throws, before any work, if the setup lacks a variable. */
  #dueSetup({ environment }: TurnFiles, isRestore: boolean): Placement['environmentSetup'] {
    const cmd = this.environments.get(environment)?.setup;
    if (!environment || !cmd) return undefined;
    this.environments.setupVariables(environment);
    return { type: 'due', environment, cmd, isRestore };
  }

  #lacksSetup({ environment }: TurnFiles, { environmentSetup }: Placement): boolean {
    return this.environments.get(environment)?.setup !== undefined && environmentSetup?.environment !== environment;
  }

  #snapshotsOf(turn: TurnFiles, workspace: string): LayeredSnapshots {
    const gitDir = foldersOf(this.host, turn).snapshots;
    const snapshots =
      this.#snapshots.get(gitDir) ??
      new LayeredSnapshots({ gitDir, workspace, exclude: this.host.privatePaths, isClone: 'git' in turn.workspace });
    this.#snapshots.set(gitDir, snapshots);
    return snapshots;
  }
}

const notSetUp = ({ environment }: TurnFiles, cause: string) =>
  `The setup of the environment "${environment}" was not run, because ${cause}. It never runs on files that a model may have changed. To have it run, start a new thread.`;

function placementOf({ turnId, placement }: TurnFiles): Placement {
  if (!placement) throw new Error(`Turn ${turnId} has no workspace yet.`);
  return placement;
}
