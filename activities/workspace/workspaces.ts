import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import type { Config } from '../../protocol/config.ts';
import { describeError, failure } from '../../protocol/errors.ts';
import type { Log } from '../../protocol/operations.ts';
import { realHome, type SandboxPolicy } from '../../sandbox/index.ts';
import { readCheckpoint, type Checkpoint, type Place, type Store, type Turn } from '../../store/index.ts';
import { Snapshots, type Clones } from '../../workspace/index.ts';
import type { Host } from '../host/host.ts';
import { foldersOf, removeTree, resolveFolder } from './folders.ts';

interface Prepared {
  place: Place;
  /** Set when the thread's files had to be rebuilt: the revision that they were brought to, or 0 for a bare clone. */
  restored?: number;
}

type Files = Pick<Place, 'path' | 'copy' | 'baseCommit' | 'baseTree' | 'startTree'>;

/** The files of the threads on this host. */
export class Workspaces {
  readonly #host: Host;
  readonly #config: Config;
  readonly #store: Store;
  readonly #clones: Clones;
  readonly #log: Log;
  readonly #snapshots = new LRUCache<string, Snapshots>({ max: 2000 });

  constructor({
    host,
    config,
    store,
    clones,
    log,
  }: {
    host: Host;
    config: Config;
    store: Store;
    clones: Clones;
    log: Log;
  }) {
    this.#host = host;
    this.#config = config;
    this.#store = store;
    this.#clones = clones;
    this.#log = log;
  }

  /** Whether the files at `place` are on this host's disk. */
  has(turn: Turn, place = turn.place ?? undefined): boolean {
    if (place?.hostId !== this.#host.id) return false;
    const { snapshots, copyFile, clone } = foldersOf(this.#host, turn);
    if (!place.copy) return existsSync(snapshots);
    return existsSync(clone) && existsSync(copyFile) && readFileSync(copyFile, 'utf8') === place.copy;
  }

  /** Gets the turn's files ready here. `last` is where its thread had them. */
  async prepare(turn: Turn, last: Place | undefined, signal: AbortSignal): Promise<Prepared> {
    const { workspace } = turn;
    const kept = this.has(turn, last) ? last : undefined;
    if (turn.parent && !kept)
      throw failure('WorkspaceUnavailable', "The files of the sub-agent's parent are gone from this host.");
    const { restored, ...files }: Files & { restored?: number } =
      kept && turn.place
        ? kept
        : 'path' in workspace || kept
          ? await this.#inPlace(turn, 'path' in workspace ? workspace.path : foldersOf(this.#host, turn).clone, kept)
          : await this.#clone(turn, workspace.git, last, signal);
    const { home, tmp } = foldersOf(this.#host, turn);
    await Promise.all([home, tmp].map((own) => mkdir(own, { recursive: true, mode: 0o700 })));
    const { id: hostId, name: hostName, queue: hostQueue } = this.#host;
    return { place: { ...files, hostId, hostName, hostQueue }, restored };
  }

  policyOf(turn: Turn): SandboxPolicy {
    if (!turn.place || !turn.settings) throw new Error(`Turn ${turn.id} has no workspace yet.`);
    const { home, tmp } = foldersOf(this.#host, turn);
    const { pass_env, allow_hosts, writable_roots, hidden_paths, git_write } = this.#config.sandbox;
    const workspace = turn.place.path;
    const resolve = (written: string) => path.resolve(workspace, written.replace(/^~(?=\/|$)/, realHome()));
    return {
      mode: turn.settings.sandbox,
      workspace,
      home,
      tmp,
      hiddenPaths: [...this.#host.privatePaths, ...hidden_paths.map(resolve)],
      writableRoots: writable_roots.map(resolve),
      gitWrite: git_write,
      allowHosts: allow_hosts,
      passEnv: pass_env,
    };
  }

  snapshotsOf(turn: Turn, workspace: string): Snapshots {
    const gitDir = foldersOf(this.#host, turn).snapshots;
    const snapshots =
      this.#snapshots.get(gitDir) ?? new Snapshots({ gitDir, workspace, exclude: this.#host.privatePaths });
    this.#snapshots.set(gitDir, snapshots);
    return snapshots;
  }

  /** Removes what lasts only as long as the turn. */
  release(turn: Turn): Promise<void> {
    const { snapshots, tmp } = foldersOf(this.#host, turn);
    this.#snapshots.delete(snapshots);
    return removeTree(tmp);
  }

  async #inPlace(turn: Turn, folder: string, kept: Place | undefined): Promise<Files> {
    const real = await resolveFolder(folder);
    this.#snapshots.delete(foldersOf(this.#host, turn).snapshots);
    const snapshots = this.snapshotsOf(turn, real);
    const [startTree, baseCommit] = await Promise.all([
      snapshots.take(),
      kept?.copy ? kept.baseCommit : snapshots.baseCommit(),
    ]);
    return { path: real, copy: kept?.copy ?? null, baseCommit, baseTree: kept?.baseTree ?? startTree, startTree };
  }

  /** A fresh clone, brought to the thread's checkpoint if the thread has worked elsewhere. */
  async #clone(turn: Turn, source: { url: string; ref?: string }, last: Place | undefined, signal: AbortSignal) {
    const { root, clone, copyFile } = foldersOf(this.#host, turn);
    const cloneAfresh = async () => {
      await removeTree(root);
      await mkdir(root, { recursive: true, mode: 0o700 });
      await this.#clones.clone({ ...source, commit: last?.baseCommit ?? undefined }, clone, signal);
      return this.#inPlace(turn, clone, undefined);
    };
    const checkpoint =
      last && (await this.#store.throughOutage(() => readCheckpoint(this.#store.db, turn.threadId), signal));
    const fresh = await cloneAfresh();
    const rebuilt = checkpoint ? await this.#restore(turn, fresh, checkpoint) : { ...fresh, restored: last && 0 };
    // Part of a checkpoint matches no revision, so none of it is kept.
    const files = rebuilt ?? { ...(await cloneAfresh()), restored: 0 };
    const copy = randomUUID();
    await writeFile(copyFile, copy);
    return { ...files, copy };
  }

  /** Undefined if a patch does not fit, as after a key in it was redacted. The files may then hold the other patch. */
  async #restore(turn: Turn, files: Files, { turnId, revision, earlier, own }: Checkpoint) {
    const snapshots = this.snapshotsOf(turn, files.path);
    const fits = (patch: Buffer) =>
      snapshots.apply(patch).then(
        () => true,
        (error: unknown) => {
          // A failing disk says nothing about the patch, and the next attempt may restore it.
          if (error instanceof Error && 'syscall' in error) throw error;
          this.#log.warn({ turnId: turn.id, error: describeError(error) }, 'a checkpoint does not fit');
          return false;
        },
      );
    if (!(await fits(earlier))) return undefined;
    const beforeOwn = await snapshots.take();
    if (!(await fits(own))) return undefined;
    return { ...files, startTree: turnId === turn.id ? beforeOwn : await snapshots.take(), restored: revision };
  }
}
