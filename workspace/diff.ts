import path from 'node:path';
import type { TreeDiff } from '../protocol/hosts.ts';
import { bytesOf, git, gitPaths } from './git.ts';
import type { ShadowRepository } from './shadow-repository.ts';

const FILE_HEADER = '\ndiff --git ';
/** Enough to read past the limit the whole of a header that starts on it. */
const LOOKAHEAD_BYTES = 64 * 1024;

export async function diffTrees(
  shadow: ShadowRepository,
  from: string,
  to: string,
  maxBytes: number,
): Promise<TreeDiff> {
  if (from === to) return { patch: Buffer.alloc(0), truncated: false, changedFiles: [] };
  const folder = path.relative(shadow.root, shadow.workspace);
  const prefix = folder && `${folder}/`;
  const diff = (...format: string[]) => ['diff-tree', '-r', '--no-renames', ...format, '--end-of-options', from, to];
  const options = { gitDir: shadow.gitDir };
  const [names, patch] = await Promise.all([
    gitPaths(diff('-z', '--name-only'), options),
    git(
      diff('--patch', '--binary', `--src-prefix=a/${prefix}`, `--dst-prefix=b/${prefix}`),
      options,
      maxBytes + LOOKAHEAD_BYTES,
    ),
  ]);
  const truncated = patch.length > maxBytes;
  return {
    patch: truncated ? patch.subarray(0, cutPoint(patch, maxBytes)) : patch,
    truncated,
    changedFiles: names.map((name) => prefix + bytesOf(name).toString()),
  };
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
