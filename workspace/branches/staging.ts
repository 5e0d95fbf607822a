import fs from 'node:fs/promises';
import path from 'node:path';
import { failure } from '../../protocol/errors.ts';
import { runProgram } from '../../sandbox/index.ts';
import type { Fetched } from '../clones.ts';
import { isolatedEnvironment } from '../git-environment.ts';
import { bytesOf, git, GitError, gitPaths, joinPaths, type BytePath } from '../git.ts';
import { pointerToBytes, textOfPointer, type Pointer } from '../lfs-pointers.ts';
import { objectFormatOf } from '../repository.ts';
import { configFor, RAW_ATTRIBUTES, writeGitDir } from '../shadow-repository.ts';
import {
  changesBetween,
  GITLINK_MODE,
  isFile,
  listEntries,
  readBlobs,
  scratchIndex,
  treeWith,
  writeTree,
  type Entry,
} from '../trees.ts';

export const displayName = (file: BytePath) => bytesOf(file).toString();

interface Commit {
  tree: string;
  parents?: string[];
  message?: string;
  author?: string;
  at?: number;
}

interface Merged {
  /** With markers in the files that conflict. */
  tree: string;
  conflicts: string[];
}

/** A throwaway git directory over a repository's cache, in which commits are made. No model has ever written to it. */
export class Staging {
  readonly gitDir: string;
  /** The content of the LFS files that a change has, by the id of their pointer. */
  readonly lfsObjects = new Map<string, Pointer & { bytes: Buffer }>();
  readonly #cache: string;

  static async use<T>({ gitDir: cache }: Fetched, work: (staging: Staging) => Promise<T>): Promise<T> {
    // The cache's lock covers it, so whatever is there is a dead worker's.
    const gitDir = path.join(cache, 'pawl-staging');
    const remove = () => fs.rm(gitDir, { recursive: true, force: true });
    await remove();
    await writeGitDir(gitDir, ['objects/info', 'info'], {
      config: configFor(await objectFormatOf({ own: cache, common: cache })),
      'objects/info/alternates': '../../objects\n',
    });
    await fs.copyFile(path.join(cache, 'shallow'), path.join(gitDir, 'shallow')).catch(() => {});
    return work(new Staging(gitDir, cache)).finally(remove);
  }

  private constructor(gitDir: string, cache: string) {
    this.gitDir = gitDir;
    this.#cache = cache;
  }

  async git(args: string[], input?: Buffer): Promise<string> {
    return (await git(args, { gitDir: this.gitDir, input })).toString().trim();
  }

  /** As of the fetch. */
  async tipOf(branch: string): Promise<string | undefined> {
    const found = git(['show-ref', '--verify', '--hash', `refs/heads/${branch}`], { gitDir: this.#cache });
    return (await found.catch(noAnswer))?.toString().trim();
  }

  treeOf(commit: string): Promise<string> {
    return this.git(['rev-parse', `${commit}^{tree}`]);
  }

  /** False also for a commit that the repository does not have. */
  async contains(head: string, commit: string): Promise<boolean> {
    return (await this.git(['merge-base', '--is-ancestor', commit, head]).catch(noAnswer)) !== undefined;
  }

  mergeBase(a: string, b: string): Promise<string | undefined> {
    return this.git(['merge-base', a, b]).catch(noAnswer);
  }

  /** The same fields give the same commit. */
  commit({ tree, parents = [], message = '', author = 'pawl <>', at = 0 }: Commit): Promise<string> {
    const signature = `${author} ${Math.floor(at / 1000)} +0000`;
    const head = [
      `tree ${tree}`,
      ...parents.map((id) => `parent ${id}`),
      `author ${signature}`,
      `committer ${signature}`,
    ];
    return this.git(
      ['hash-object', '-t', 'commit', '-w', '--stdin'],
      Buffer.from(`${head.join('\n')}\n\n${message}\n`),
    );
  }

  /** Conflict markers call the sides `ours` and `theirs`. */
  async merge(ours: string, theirs: string): Promise<Merged> {
    await this.git(
      ['update-ref', '--stdin'],
      Buffer.from(`update refs/heads/ours ${ours}\nupdate refs/heads/theirs ${theirs}\n`),
    );
    const args = ['merge-tree', '--write-tree', '--name-only', '--no-messages', '-z', 'ours', 'theirs'];
    const env = { ...isolatedEnvironment(process.env), GIT_DIR: this.gitDir };
    const { exitCode, stdout, stderr } = await runProgram(['git', ...args], { cwd: this.gitDir, env });
    const [tree, ...conflicts] = stdout.split('\0').filter(Boolean);
    if (!tree || (exitCode !== 0 && exitCode !== 1))
      throw failure(
        'DeliveryRefused',
        `Cannot merge. That takes git 2.38 or later, and a common history. Git said: ${stderr}`,
      );
    return { tree, conflicts };
  }

  /** Merges two trees that both came from `base`. */
  async mergeTrees(base: string, ours: string, theirs: string): Promise<Merged> {
    if (base === theirs) return { tree: ours, conflicts: [] };
    const parents = [await this.commit({ tree: base })];
    return this.merge(await this.commit({ tree: ours, parents }), await this.commit({ tree: theirs, parents }));
  }

  /** The tree that a thread's patch makes of `commit`, with pointers for the files that belong in LFS. */
  async apply(commit: string, patch: Buffer): Promise<string> {
    if (patch.length === 0) return this.treeOf(commit);
    const index = { ...(await scratchIndex(this, commit)), input: patch };
    const named = (await gitPaths(['apply', '--numstat', '-z'], index)).map((line) => line.replace(/^\S+\t\S+\t/, ''));
    for (const [folder, { mode }] of await listEntries(['ls-tree', '-r', '-d', '-z', commit], this)) {
      if (mode !== GITLINK_MODE || !named.some((file) => file.startsWith(`${folder}/`))) continue;
      const message = `The change is partly in the submodule ${displayName(folder)}, which is another repository. Resume the turn to have that undone.`;
      throw failure('DeliveryRefused', message);
    }
    // Context may differ where a folder had changes of its own beside the thread's.
    await git(['apply', '--cached', '--whitespace=nowarn', '-C1'], index).catch((error: unknown) => {
      if (!(error instanceof GitError && error.exitCode === 1)) throw error;
      const message = `The change does not apply to ${commit.slice(0, 12)}. It may build on work that was in the folder before, which is not delivered. Push that first and start a new thread, or use pawl diff. ${error.message}`;
      throw failure('DeliveryRefused', message);
    });
    const tree = await writeTree({ ...index, input: undefined });
    const written = (await changesBetween(this, commit, tree)).filter(({ to }) => isFile(to));
    const input = joinPaths(written.map(({ file }) => file));
    const filters = await gitPaths(['check-attr', '--cached', '-z', '--stdin', 'filter'], { ...index, input });
    const pointers: [BytePath, Entry][] = [];
    for (const { file, to } of written.filter((_, at) => filters[at * 3 + 2] === 'lfs'))
      pointers.push([file, { ...to, id: await this.#pointerTo(to.id) }]);
    return treeWith(this, tree, pointers);
  }

  /** The patch between two trees in the bytes of a checkout, which is what snapshots and checkpoints hold. */
  async workingPatch(from: string, to: string, maxBytes: number): Promise<Buffer | undefined> {
    const changes = await changesBetween(this, from, to);
    const filesOf = (side: 'from' | 'to') => changes.filter((change) => isFile(change[side])).map(({ file }) => file);
    const contents: [BytePath, Entry][] = [];
    for (const { file, to: entry } of changes) {
      const bytes = this.lfsObjects.get(entry.id)?.bytes;
      if (bytes) contents.push([file, { ...entry, id: await this.#store(bytes) }]);
    }
    const before = await this.#checkedOut(from, filesOf('from'));
    const after = await treeWith(this, await this.#checkedOut(to, filesOf('to')), contents);
    const diff = ['diff-tree', '-r', '--no-renames', '--patch', '--binary', '--ignore-submodules', before, after];
    const patch = await git(diff, this, maxBytes + 1);
    return patch.length > maxBytes ? undefined : patch;
  }

  /** `tree`, with `files` as a checkout writes them. */
  async #checkedOut(tree: string, files: BytePath[]): Promise<string> {
    const [workTree, attributes] = [path.join(this.gitDir, 'files'), path.join(this.gitDir, 'info/attributes')];
    await fs.mkdir(workTree);
    const index = { ...(await scratchIndex(this, tree)), workTree };
    await git(['checkout-index', '--force', '-z', '--stdin'], { ...index, input: joinPaths(files) });
    await fs.writeFile(attributes, RAW_ATTRIBUTES);
    await git(['update-index', '--add', '-z', '--stdin'], { ...index, input: joinPaths(files) });
    const raw = await writeTree(index);
    await Promise.all([workTree, attributes].map((made) => fs.rm(made, { recursive: true })));
    return raw;
  }

  async #pointerTo(blob: string): Promise<string> {
    const bytes = (await readBlobs(this, [blob])).get(blob)?.bytes;
    const pointer = bytes && pointerToBytes(bytes);
    if (!pointer) return blob;
    const id = await this.#store(Buffer.from(textOfPointer(pointer)));
    this.lfsObjects.set(id, { ...pointer, bytes });
    return id;
  }

  #store(bytes: Buffer): Promise<string> {
    return this.git(['hash-object', '-w', '--no-filters', '--stdin'], bytes);
  }
}

/** For a question that git answers by its exit code. */
function noAnswer(error: unknown): undefined {
  if (error instanceof GitError && error.exitCode !== undefined) return undefined;
  throw error;
}
