import { createHash } from 'node:crypto';
import type { Stats } from 'node:fs';
import type { BytePath } from './git.ts';
import { statsOf, trackedFiles, type ShadowRepository } from './shadow-repository.ts';
import type { Entry } from './trees.ts';

/**
 * A file that is too large to copy is in a snapshot as a stub: a gitlink, which needs no object, whose id stands for its
 * size and time. So a snapshot still tells when it changes. Nested repositories are stored as files, so no other is there.
 */
export const STUB_MODE = '160000';

const MIB = 1024 * 1024;
const LARGEST_UNTRACKED_BYTES = 10 * MIB;
/** What one snapshot copies of new untracked files. Small ones, as sources are, do not compete with data for it. */
const SMALL_FILE_BYTES = 128 * 1024;
const BUDGET_BYTES = { small: 64 * MIB, large: 32 * MIB };

export const stubOf = ({ objectFormat }: ShadowRepository, { size, mtimeMs }: Stats): Entry => ({
  mode: STUB_MODE,
  id: createHash(objectFormat).update(`${size} ${mtimeMs}`).digest('hex'),
});

/** The stubs for those of `files` that are not to be copied. Tracked files always are: the repository has most of them. */
export async function stubsFor(
  shadow: ShadowRepository,
  files: BytePath[],
  indexed: Map<BytePath, Entry>,
  trackedBySubmodules: BytePath[],
): Promise<Map<BytePath, Entry>> {
  const stubs = new Map<BytePath, Entry>();
  if (files.length === 0) return stubs;
  const tracked = new Set([...(await trackedFiles(shadow, [])), ...trackedBySubmodules]);
  const untracked = await statsOf(
    shadow.workspace,
    files.filter((file) => !tracked.has(file)),
  );
  const left = { ...BUDGET_BYTES };
  for (const { file, stats } of untracked.sort((a, b) => a.stats.size - b.stats.size)) {
    const stub = stubOf(shadow, stats);
    const known = indexed.get(file);
    const budget = stats.size > SMALL_FILE_BYTES ? 'large' : 'small';
    const cost = known && known.mode !== STUB_MODE ? 0 : stats.size;
    // An unchanged stub stays one, or a later snapshot would show an old file as new.
    if (known?.id === stub.id || stats.size > LARGEST_UNTRACKED_BYTES || cost > left[budget]) stubs.set(file, stub);
    else left[budget] -= cost;
  }
  return stubs;
}
