import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { mkdir, readdir, rename, stat, utimes, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import type { Config } from '../protocol/config.ts';
import { describeFiles } from '../protocol/diffs.ts';
import { describeError, failure } from '../protocol/errors.ts';
import type { Changes, Checkpoint, CheckpointPatches, Host, Placement, TurnFiles } from '../protocol/hosts.ts';
import type { Log } from '../protocol/operations.ts';
import type { SandboxMode } from '../protocol/request.ts';
import { realHome, type SandboxPolicy } from '../sandbox/index.ts';
import type { Clones } from './clones.ts';
import { foldersOf, removeTree, resolveFolder, setCloneAside, threadsFolder } from './folders.ts';
import { hasWorkInRefs } from './repository.ts';
import { Snapshots } from './snapshots.ts';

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

/** Set when the files had to be rebuilt. */
interface Restore {
  /** The revision that they were brought to, or 0 for a bare clone. */
  restored?: number;
  /** What the checkpoint could not bring back, in sentences. */
  losses?: string[];
}

type Files = Pick<Placement, 'path' | 'copy' | 'baseCommit' | 'baseTree' | 'startTree'> & Restore;

/** The files of the threads on this host. */
export class Workspaces {
  readonly host: Host;
  readonly #sandbox: Config['sandbox'];
  readonly #clones: Clones;
  readonly #log: Log;
  readonly #snapshots = new LRUCache<string, Snapshots>({ max: 2000 });

  constructor(host: Host, sandbox: Config['sandbox'], clones: Clones, log: Log) {
    this.host = host;
    this.#sandbox = sandbox;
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

  /** Gets the turn's files ready here. */
  async prepare(turn: TurnFiles, history: History, signal: AbortSignal): Promise<{ placement: Placement } & Restore> {
    const isSuperseded = history.hasLostWork && !this.has({ ...turn, placement: history.last ?? null });
    const aside = isSuperseded ? await setCloneAside(this.host, turn) : undefined;
    const { restored, losses = [], ...files } = await this.#findOrClone(turn, history, signal);
    if (aside) losses.push(`An earlier clone, which may have work that was lost, is kept on this host at ${aside}.`);
    const { home, tmp } = foldersOf(this.host, turn);
    await Promise.all([home, tmp].map((own) => mkdir(own, { recursive: true, mode: 0o700 })));
    const { id: hostId, name: hostName, queue: hostQueue } = this.host;
    const { last } = history;
    const setUpWith = restored === undefined && last?.hostId === hostId ? last.setUpWith : undefined;
    return { placement: { ...files, hostId, hostName, hostQueue, setUpWith }, restored, losses };
  }

  policyOf(turn: TurnFiles, mode: SandboxMode): SandboxPolicy {
    const { home, tmp } = foldersOf(this.host, turn);
    const { pass_env, allow_hosts, writable_roots, hidden_paths, git_write, unix_sockets } = this.#sandbox;
    const { memory, max_processes, disk } = this.#sandbox;
    const workspace = placementOf(turn).path;
    const resolve = (written: string) => path.resolve(workspace, written.replace(/^~(?=\/|$)/, realHome()));
    return {
      id: `${turn.threadUid}/${turn.ordinal}`,
      mode,
      workspace,
      home,
      tmp,
      hiddenPaths: [...this.host.privatePaths, ...hidden_paths.map(resolve)],
      writableRoots: writable_roots.map(resolve),
      gitWrite: git_write,
      allowHosts: allow_hosts,
      passEnv: pass_env,
      unixSockets: unix_sockets,
      limits: { memoryBytes: memory, maxProcesses: max_processes, diskBytes: disk },
    };
  }

  /** The id of a tree that holds the turn's files as they are now. */
  snapshot(turn: TurnFiles): Promise<string> {
    return this.#snapshotsOf(turn, placementOf(turn).path).take();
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
    if (!existsSync(foldersOf(this.host, turn).clone)) return true;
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
  }

  async #findOrClone(turn: TurnFiles, history: History, signal: AbortSignal): Promise<Files> {
    const { workspace } = turn;
    const kept = this.has({ ...turn, placement: history.last ?? null }) ? history.last : undefined;
    if (turn.isAgent && !kept)
      throw failure('WorkspaceUnavailable', "The files of the sub-agent's parent are gone from this host.");
    if (kept && turn.placement) return kept;
    if ('path' in workspace) return this.#inPlace(turn, workspace.path, kept);
    return kept
      ? this.#inPlace(turn, foldersOf(this.host, turn).clone, kept)
      : this.#clone(turn, workspace.git, history, signal);
  }

  async #inPlace(turn: TurnFiles, folder: string, kept: Placement | undefined): Promise<Files> {
    const real = await resolveFolder(folder);
    this.#snapshots.delete(foldersOf(this.host, turn).snapshots);
    const snapshots = this.#snapshotsOf(turn, real);
    const [startTree, baseCommit] = await Promise.all([
      snapshots.take(),
      kept?.copy ? kept.baseCommit : snapshots.baseCommit(),
    ]);
    return { path: real, copy: kept?.copy ?? null, baseCommit, baseTree: kept?.baseTree ?? startTree, startTree };
  }

  /** A fresh clone, brought to the thread's checkpoint if the thread has worked elsewhere. */
  async #clone(
    turn: TurnFiles,
    source: { url: string; ref?: string },
    { last, readCheckpoint }: History,
    signal: AbortSignal,
  ) {
    const { root, clone, copyFile } = foldersOf(this.host, turn);
    const cloneAfresh = async () => {
      await removeTree(root);
      await mkdir(root, { recursive: true, mode: 0o700 });
      await this.#clones.clone({ ...source, commit: last?.baseCommit ?? undefined }, clone, signal);
      return this.#inPlace(turn, clone, undefined);
    };
    const checkpoint = last && (await readCheckpoint());
    const fresh = await cloneAfresh();
    const files = checkpoint
      ? await this.#restore(turn, checkpoint, fresh, cloneAfresh)
      : { ...fresh, restored: last && 0 };
    const copy = randomUUID();
    await writeFile(copyFile, copy);
    return { ...files, copy };
  }

  /** Brings a fresh clone as near to the checkpoint as it can, and says where it falls short. */
  async #restore(
    turn: TurnFiles,
    checkpoint: Checkpoint,
    fresh: Files,
    cloneAfresh: () => Promise<Files>,
  ): Promise<Files> {
    const { turnId, revision: restored, tree, omitted, redacted } = checkpoint;
    const losses = omitted
      ? [`These files were too large for the checkpoint, and are not restored: ${describeFiles(omitted)}.`]
      : [];
    const whole = await this.#apply(turn, fresh, turnId, checkpoint);
    if (whole && whole.tree === tree) return { ...whole.files, restored, losses };
    if (whole && !redacted) {
      losses.push('The restored files could not be verified, and may differ from the earlier ones.');
      return { ...whole.files, restored, losses };
    }
    // A file is never restored with a mark in place of a key.
    const part = redacted && (await this.#apply(turn, await cloneAfresh(), turnId, redacted.rest));
    if (redacted && part) {
      losses.push(
        `Changes to these files are not restored, because a key is redacted in them: ${describeFiles(redacted.files)}.`,
      );
      return { ...part.files, restored, losses };
    }
    // Part of a checkpoint matches no revision, so none of it is kept.
    return { ...(await cloneAfresh()), restored: 0 };
  }

  /** Undefined if a patch does not fit. The files may then hold the other patch. */
  async #apply(turn: TurnFiles, files: Files, ownTurnId: string, { earlier, own }: CheckpointPatches) {
    const snapshots = this.#snapshotsOf(turn, files.path);
    const fits = (patch: Buffer) =>
      snapshots.apply(patch).then(
        () => true,
        (error: unknown) => {
          // A failing disk says nothing about the patch, and the next attempt may restore it.
          if (error instanceof Error && 'syscall' in error) throw error;
          this.#log.warn({ turnId: turn.turnId, error: describeError(error) }, 'a checkpoint does not fit');
          return false;
        },
      );
    if (!(await fits(earlier))) return undefined;
    const beforeOwn = await snapshots.take();
    if (!(await fits(own))) return undefined;
    const tree = await snapshots.take();
    return { tree, files: { ...files, startTree: ownTurnId === turn.turnId ? beforeOwn : tree } };
  }

  #snapshotsOf(turn: TurnFiles, workspace: string): Snapshots {
    const gitDir = foldersOf(this.host, turn).snapshots;
    const snapshots =
      this.#snapshots.get(gitDir) ?? new Snapshots({ gitDir, workspace, exclude: this.host.privatePaths });
    this.#snapshots.set(gitDir, snapshots);
    return snapshots;
  }
}

function placementOf({ turnId, placement }: TurnFiles): Placement {
  if (!placement) throw new Error(`Turn ${turnId} has no workspace yet.`);
  return placement;
}
