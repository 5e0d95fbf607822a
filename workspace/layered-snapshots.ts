import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { git, type BytePath } from './git.ts';
import { readMetadata } from './repository.ts';
import { Snapshots } from './snapshots.ts';
import { changesBetween, listEntries, setEntries, writeTree, type Entry } from './trees.ts';

const MAX_PATCH_BYTES = 256 * 1024 * 1024;

/**
 * Snapshots that do not see an environment's setup: a file that is still as setup left it counts as it was before.
 * So diffs and checkpoints hold only what came after, apply to the base commit, and do not need setup to be repeatable.
 */
export class LayeredSnapshots extends Snapshots {
  readonly #gitDir: string;
  readonly #layerFile: string;

  constructor(options: ConstructorParameters<typeof Snapshots>[0]) {
    super(options);
    this.#gitDir = options.gitDir;
    this.#layerFile = path.join(options.gitDir, 'setup-layer');
  }

  /** Takes all that has changed since `before` for setup's work. Returns the files of `before` that it changed or removed. */
  async recordSetup(before: string): Promise<BytePath[]> {
    const after = await super.take();
    await fs.writeFile(`${this.#layerFile}.new`, before === after ? '' : `${before} ${after}`);
    await fs.rename(`${this.#layerFile}.new`, this.#layerFile);
    const changes = await changesBetween({ gitDir: this.#gitDir }, before, after);
    return changes.filter(({ from }) => Number(from.mode) !== 0).map(({ file }) => file);
  }

  forgetSetup(): Promise<void> {
    return fs.rm(this.#layerFile, { force: true });
  }

  filesOf(tree: string): Promise<Map<BytePath, Entry>> {
    return listEntries(['ls-tree', '-r', '-z', tree], { gitDir: this.#gitDir });
  }

  override async take(): Promise<string> {
    return this.#withoutSetup(await super.take());
  }

  /** A file that the patch names is patched as it was before setup. */
  override async apply(patch: Buffer): Promise<void> {
    if (patch.length === 0) return;
    if (!(await this.#layer())) return super.apply(patch);
    await this.resetTo(await this.treeAfter(await this.take(), [patch]));
  }

  /** Changes the working files until `take` gives `tree`. */
  async resetTo(tree: string): Promise<void> {
    const actual = await super.take();
    const wanted = await this.#graft(actual, await this.#withoutSetup(actual), tree);
    await super.apply((await this.rawDiff(actual, wanted, MAX_PATCH_BYTES)).patch);
  }

  async #layer(): Promise<{ before: string; after: string } | undefined> {
    const [before, after] = (await readMetadata(this.#layerFile)).toString().split(' ');
    return before && after ? { before, after } : undefined;
  }

  async #withoutSetup(tree: string): Promise<string> {
    const layer = await this.#layer();
    return layer ? this.#graft(layer.before, layer.after, tree) : tree;
  }

  /** `tree`, with each file that differs between `from` and `to` as it is in `to`. */
  async #graft(tree: string, from: string, to: string): Promise<string> {
    if (tree === from) return to;
    const gitDir = this.#gitDir;
    const changes = await changesBetween({ gitDir }, from, to);
    if (changes.length === 0) return tree;
    const options = { gitDir, workTree: gitDir, indexFile: path.join(gitDir, `graft-${randomUUID()}`) };
    try {
      await git(['read-tree', tree], options);
      await setEntries(
        changes.map(({ file, to: entry }) => [file, entry]),
        options,
      );
      return await writeTree(options);
    } finally {
      await fs.rm(options.indexFile, { force: true });
    }
  }
}
