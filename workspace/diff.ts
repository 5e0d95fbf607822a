import { isUtf8 } from 'node:buffer';
import type { BoundedDiff, TreeDiff } from '../protocol/hosts.ts';
import { bytesOf, git, type BytePath } from './git.ts';
import { STUB_MODE } from './large-files.ts';
import { prefixOf, type ShadowRepository } from './shadow-repository.ts';
import { changesBetween, readBlobs, sizesOf, treeWith, type FileChange } from './trees.ts';

const FILE_HEADER = '\ndiff --git ';
/** Enough to read past the limit the whole of a header that starts on it. */
const LOOKAHEAD_BYTES = 64 * 1024;

/** How many bytes of patch a byte of content takes: in base 85 or ordinary text, and at worst. */
const PATCH_RATIOS = [1.3, 2];
const HEADER_BYTES = 200;

export const nameOf = (shadow: ShadowRepository, file: BytePath) => prefixOf(shadow) + bytesOf(file).toString();

/** Leaves out stubs, and then the largest files until the patch fits. `tree` is what the patch leads to. */
export async function boundedDiff(
  shadow: ShadowRepository,
  from: string,
  to: string,
  maxBytes: number,
): Promise<BoundedDiff & { tree: string }> {
  const changes = await changesBetween(shadow, from, to);
  const hasStub = (change: FileChange) => change.from.mode === STUB_MODE || change.to.mode === STUB_MODE;
  const diffWithout = async (large: FileChange[]) => {
    const undone = [...changes.filter(hasStub), ...large];
    const tree = await treeWith(
      shadow,
      to,
      undone.map((change) => [change.file, change.from]),
    );
    return { tree, ...(await patchBetween(shadow, from, tree, maxBytes)) };
  };
  let diff = await diffWithout([]);
  for (const ratio of PATCH_RATIOS) {
    if (diff.truncated)
      diff = await diffWithout(
        await largestOf(
          shadow,
          changes.filter((change) => !hasStub(change)),
          maxBytes / ratio,
        ),
      );
  }
  const ids = opaqueIds(diff.patch);
  const blobs = await readBlobs(shadow, ids);
  if (blobs.size < ids.length) throw new Error('git could not read a file of a diff');
  const omitted = (await changesBetween(shadow, diff.tree, to)).map(({ file }) => nameOf(shadow, file));
  return { ...diff, changedFiles: changes.map(({ file }) => nameOf(shadow, file)), omitted, blobs };
}

/** What is left once the smallest changes have taken up `bytes`. */
async function largestOf(shadow: ShadowRepository, changes: FileChange[], bytes: number): Promise<FileChange[]> {
  const sizes = await sizesOf(
    shadow,
    changes.flatMap(({ from, to }) => [from.id, to.id]),
  );
  const costOf = ({ file }: FileChange, index: number) =>
    (sizes[index * 2] ?? 0) + (sizes[index * 2 + 1] ?? 0) + 4 * file.length + HEADER_BYTES;
  let total = 0;
  return changes
    .map((change, index) => ({ change, cost: costOf(change, index) }))
    .sort((a, b) => a.cost - b.cost)
    .filter(({ cost }) => (total += cost) > bytes)
    .map(({ change }) => change);
}

/** The blobs of the files whose part of the patch cannot be searched for keys, or be put in JSON, without them. */
function opaqueIds(patch: Buffer): string[] {
  if (isUtf8(patch) && !patch.includes('\ndelta ')) return [];
  const ids = patch
    .toString('latin1')
    .split(FILE_HEADER)
    .filter((section) => section.includes('\ndelta ') || !isUtf8(bytesOf(section)))
    .flatMap((section) => /\nindex ([\da-f]+)\.\.([\da-f]+)/.exec(section)?.slice(1) ?? []);
  return [...new Set(ids)].filter((id) => /[^0]/.test(id));
}

/** With paths relative to the repository's root. */
export async function patchBetween(
  shadow: ShadowRepository,
  from: string,
  to: string,
  maxBytes: number,
): Promise<Pick<TreeDiff, 'patch' | 'truncated'>> {
  if (from === to) return { patch: Buffer.alloc(0), truncated: false };
  const prefix = prefixOf(shadow);
  const format = ['--patch', '--binary', `--src-prefix=a/${prefix}`, `--dst-prefix=b/${prefix}`];
  const args = ['diff-tree', '-r', '--no-renames', ...format, '--end-of-options', from, to];
  const patch = await git(args, { gitDir: shadow.gitDir }, maxBytes + LOOKAHEAD_BYTES);
  const truncated = patch.length > maxBytes;
  return { patch: truncated ? patch.subarray(0, cutPoint(patch, maxBytes)) : patch, truncated };
}

/** After the last whole file that fits, or else after the last whole line. */
function cutPoint(patch: Buffer, maxBytes: number): number {
  const startBefore = (marker: string, limit: number) => (limit > 0 ? patch.lastIndexOf(marker, limit - 1) + 1 : 0);
  const headerAt = (start: number) => patch.subarray(start, patch.indexOf('\n', start));
  const last = startBefore(FILE_HEADER, maxBytes);
  const previous = startBefore(FILE_HEADER, last - 1);
  // A file that became a link has two sections, and the first alone would delete it.
  if (last > 0) return headerAt(previous).equals(headerAt(last)) ? previous : last;
  return startBefore('\n', maxBytes);
}
