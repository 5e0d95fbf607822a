// Gets a turn's files ready on this host: it finds them or clones them, sees to their setup, and restores a checkpoint.

import { randomUUID } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { describeError, failure } from '../protocol/errors.ts';
import { isClone } from '../protocol/events.ts';
import { isAwaitingSetup, type Checkpoint, type Host, type Placement, type TurnFiles } from '../protocol/hosts.ts';
import type { Log } from '../protocol/operations.ts';
import type { Clones } from './clones.ts';
import type { Environments } from './environments.ts';
import { foldersOf, hasFiles, removeTree, resolveFolder, setCloneAside } from './folders.ts';
import type { OpenSnapshots } from './open-snapshots.ts';
import { originOf } from './repository.ts';
import { restore } from './restore.ts';
import type { Setups } from './setup/setups.ts';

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

export type Prepared = { placement: Placement } & Restore;

interface PreparerParts {
  host: Host;
  environments: Environments;
  clones: Clones;
  setups: Setups;
  snapshots: OpenSnapshots;
  log: Log;
}

export class Preparer {
  readonly #host: Host;
  readonly #environments: Environments;
  readonly #clones: Clones;
  readonly #setups: Setups;
  readonly #snapshots: OpenSnapshots;
  readonly #log: Log;

  constructor({ host, environments, clones, setups, snapshots, log }: PreparerParts) {
    this.#host = host;
    this.#environments = environments;
    this.#clones = clones;
    this.#setups = setups;
    this.#snapshots = snapshots;
    this.#log = log;
  }

  async prepare(turn: TurnFiles, history: History, signal: AbortSignal): Promise<Prepared> {
    const isSuperseded = history.hasLostWork && !hasFiles(this.#host, { ...turn, placement: history.last ?? null });
    const aside = isSuperseded ? await setCloneAside(this.#host, turn) : undefined;
    const { restored, losses = [], leftOut, ...files } = await this.#findOrClone(turn, history, signal);
    if (aside) losses.push(`An earlier clone, which may have work that was lost, is kept on this host at ${aside}.`);
    const { home, tmp } = foldersOf(this.#host, turn);
    await Promise.all([home, tmp].map((own) => mkdir(own, { recursive: true, mode: 0o700 })));
    const { id: hostId, name: hostName, queue: hostQueue } = this.#host;
    const { last } = history;
    const isSame = restored === undefined && last?.hostId === hostId && !isAwaitingSetup(files);
    const setUpWith = isSame ? last.setUpWith : undefined;
    const environmentCheck = this.#environments.get(turn.environment)?.check;
    // Read once, before any model can have changed it.
    const origin = last || isClone(turn.workspace) ? last?.origin : await originOf(files.path, files.baseCommit);
    return {
      placement: { ...files, hostId, hostName, hostQueue, setUpWith, environmentCheck, origin },
      restored,
      losses,
      leftOut,
    };
  }

  async #findOrClone(turn: TurnFiles, history: History, signal: AbortSignal): Promise<Files> {
    const { workspace } = turn;
    const kept = hasFiles(this.#host, { ...turn, placement: history.last ?? null }) ? history.last : undefined;
    if (turn.isAgent && !kept)
      throw failure('WorkspaceUnavailable', "The files of the sub-agent's parent are gone from this host.");
    if (kept && turn.placement)
      return kept.environmentSetup?.type === 'ran' ? this.#afterSetup(turn, kept, history) : kept;
    if (!isClone(workspace)) return this.#folder(turn, workspace.path, history.last, kept);
    if (!kept || isAwaitingSetup(kept)) return this.#clone(turn, workspace.git, history, signal);

    // Another environment's setup needs the base commit, so the clone is rebuilt, unless that would lose work.
    const lacksSetup = this.#lacksSetup(turn, kept);
    if (
      lacksSetup &&
      (await this.#snapshots.isRestorable({ ...turn, placement: kept }, await history.readCheckpoint()))
    )
      return this.#clone(turn, workspace.git, history, signal);
    const files = await this.#inPlace(turn, foldersOf(this.#host, turn).clone, kept);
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
      await this.#setups.removeSecrets(turn, last.path);
      await this.#snapshots.of(turn, last.path).forgetSetup();
    }
    const environmentSetup = this.#dueSetup(turn, false);
    return { ...(await this.#inPlace(turn, folder, undefined)), environmentSetup };
  }

  async #inPlace(turn: TurnFiles, folder: string, kept: Placement | undefined): Promise<Files> {
    const real = await resolveFolder(folder);
    this.#snapshots.close(turn);
    const snapshots = this.#snapshots.of(turn, real);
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
    const { root, clone, copyFile } = foldersOf(this.#host, turn);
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
        snapshots: this.#snapshots.of(turn, files.path),
      };
      if (await this.#setups.fromCache(target, signal)) files = await this.#afterSetup(turn, files, history);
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
    const startOver = () => this.#snapshots.of(turn, files.path).resetTo(files.baseTree);
    await startOver();
    return this.#restore(turn, done, history, startOver);
  }

  async #restore(turn: TurnFiles, files: Files, history: History, startOver: () => Promise<unknown>): Promise<Files> {
    const checkpoint = await history.readCheckpoint();
    if (!checkpoint) return { ...files, restored: 0 };
    const { turnId } = turn;
    const snapshots = () => this.#snapshots.of(turn, files.path);
    const onMisfit = (error: unknown) =>
      this.#log.warn({ turnId, error: describeError(error) }, 'a checkpoint does not fit');
    return {
      ...files,
      ...(await restore({ turnId, baseTree: files.baseTree, snapshots, startOver, onMisfit }, checkpoint)),
    };
  }

  /** Throws, before any work, if the setup lacks a variable. */
  #dueSetup({ environment }: TurnFiles, isRestore: boolean): Placement['environmentSetup'] {
    const cmd = this.#environments.get(environment)?.setup;
    if (!environment || !cmd) return undefined;
    this.#environments.setupVariables(environment);
    return { type: 'due', environment, cmd, isRestore };
  }

  #lacksSetup({ environment }: TurnFiles, { environmentSetup }: Placement): boolean {
    return this.#environments.get(environment)?.setup !== undefined && environmentSetup?.environment !== environment;
  }
}

const notSetUp = ({ environment }: TurnFiles, cause: string) =>
  `The setup of the environment "${environment}" was not run, because ${cause}. It never runs on files that a model may have changed. To have it run, start a new thread.`;
