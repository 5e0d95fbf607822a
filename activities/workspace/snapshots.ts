import { isWithin } from '../sandbox/host-paths.ts';
import { applyDiff } from './apply-diff.ts';
import { realPathOr } from './real-path.ts';
import { gitFoldersOf, headCommit, repositoryRoot } from './repository.ts';
import { openShadowRepository, type ShadowRepository } from './shadow-repository.ts';
import { diffTrees, type TreeDiff } from './tree-diff.ts';
import { writeSnapshot } from './write-snapshot.ts';

interface SnapshotOptions {
  /** A git directory of pawl's own, created on first use. One instance may use it at a time. */
  gitDir: string;
  workspace: string;
  /** Absolute paths to leave out. One that holds the whole workspace has no effect. */
  exclude?: string[];
}

/** Records a workspace's files as git trees, without the user's index, configuration or attributes. */
export class Snapshots {
  readonly #options: SnapshotOptions;
  #shadow: ShadowRepository | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(options: SnapshotOptions) {
    this.#options = options;
  }

  /** The repository's HEAD, or null without a repository or a commit. Shares no state, so it waits for no other call. */
  async baseCommit(): Promise<string | null> {
    const root = await repositoryRoot(await realPathOr(this.#options.workspace));
    const folders = root && (await gitFoldersOf(root));
    return folders ? headCommit(folders) : null;
  }

  /** The id of a tree that holds the working files as they are now. */
  take(): Promise<string> {
    return this.#inTurn(async (shadow) => writeSnapshot(shadow, await this.#excludedFrom(shadow)));
  }

  /** The change between two results of `take`, with paths relative to the repository's root. */
  diff(from: string, to: string, maxBytes: number): Promise<TreeDiff> {
    return this.#inTurn((shadow) => diffTrees(shadow, from, to, maxBytes));
  }

  /** Applies a whole result of `diff` to the working files, or throws and leaves them as they were. */
  async apply(patch: Buffer): Promise<void> {
    if (patch.length === 0) return;
    await this.#inTurn(async (shadow) => applyDiff(shadow, patch, await this.#excludedFrom(shadow)));
  }

  async #excludedFrom({ gitDir, workspace }: ShadowRepository): Promise<string[]> {
    const excluded = await Promise.all([gitDir, ...(this.#options.exclude ?? [])].map(realPathOr));
    return excluded.filter((target) => target !== workspace && isWithin(workspace, target));
  }

  #inTurn<T>(work: (shadow: ShadowRepository) => Promise<T>): Promise<T> {
    const result = this.#queue.then(async () => {
      const { gitDir, workspace } = this.#options;
      this.#shadow ??= await openShadowRepository(await realPathOr(gitDir), await realPathOr(workspace));
      return work(this.#shadow);
    });
    this.#queue = result.catch(() => undefined);
    return result;
  }
}
