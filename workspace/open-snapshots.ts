import { existsSync } from 'node:fs';
import { LRUCache } from 'lru-cache';
import { describeError } from '../protocol/errors.ts';
import { isClone } from '../protocol/events.ts';
import { isAwaitingSetup, type Checkpoint, type Host, type TurnFiles } from '../protocol/hosts.ts';
import type { Log } from '../protocol/operations.ts';
import { foldersOf, placementOf } from './folders.ts';
import { LayeredSnapshots } from './layered-snapshots.ts';
import { hasWorkInRefs } from './repository.ts';

/** The snapshots of the threads that are at work on this host, one instance for each. */
export class OpenSnapshots {
  readonly #host: Host;
  readonly #log: Log;
  readonly #byGitDir = new LRUCache<string, LayeredSnapshots>({ max: 2000 });

  constructor(host: Host, log: Log) {
    this.#host = host;
    this.#log = log;
  }

  /** `workspace` is for a turn that has no placement yet. */
  of(turn: TurnFiles, workspace = placementOf(turn).path): LayeredSnapshots {
    const gitDir = foldersOf(this.#host, turn).snapshots;
    const snapshots =
      this.#byGitDir.get(gitDir) ??
      new LayeredSnapshots({ gitDir, workspace, exclude: this.#host.privatePaths, isClone: isClone(turn.workspace) });
    this.#byGitDir.set(gitDir, snapshots);
    return snapshots;
  }

  /** Returns the instance that was open. What is on disk stays. */
  close(turn: TurnFiles): LayeredSnapshots | undefined {
    const gitDir = foldersOf(this.#host, turn).snapshots;
    const snapshots = this.#byGitDir.get(gitDir);
    this.#byGitDir.delete(gitDir);
    return snapshots;
  }

  /** Whether a fresh clone and `checkpoint` give exactly the files of the turn's clone. It is tried, not assumed. */
  async isRestorable(turn: TurnFiles, checkpoint: Checkpoint | undefined): Promise<boolean> {
    if (isAwaitingSetup(turn.placement) || !existsSync(foldersOf(this.#host, turn).clone)) return true;
    const { path: folder, baseTree, baseCommit } = placementOf(turn);
    const snapshots = this.of(turn);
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
}
