import { describeFiles } from '../protocol/diffs.ts';
import type { Checkpoint, CheckpointPatches } from '../protocol/hosts.ts';
import { GitError, isFailingDisk } from './git.ts';
import type { Snapshots } from './snapshots.ts';

/** A clone at the thread's base commit. */
interface RestoreTarget {
  turnId: string;
  baseTree: string;
  snapshots: () => Snapshots;
  /** Takes back what a patch has changed. */
  startOver: () => Promise<unknown>;
  onMisfit: (error: unknown) => void;
}

interface Restored {
  /** The revision that the files were brought to, or 0 for a bare clone. */
  restored: number;
  /** What the checkpoint could not bring back, in sentences. */
  losses?: string[];
  startTree: string;
}

/** Brings a clone as near to the checkpoint as it can, and says where it falls short. */
export async function restore(target: RestoreTarget, checkpoint: Checkpoint): Promise<Restored> {
  const { turnId, revision: restored, tree, omitted, redacted } = checkpoint;
  const losses = omitted
    ? [`These files were too large for the checkpoint, and are not restored: ${describeFiles(omitted)}.`]
    : [];
  const whole = await apply(target, turnId, checkpoint);
  if (whole && (whole.tree === tree || checkpoint.isMerge)) return { startTree: whole.startTree, restored, losses };
  if (whole && !redacted) {
    losses.push('The restored files could not be verified, and may differ from the earlier ones.');
    return { startTree: whole.startTree, restored, losses };
  }
  await target.startOver();
  // A file is never restored with a mark in place of a key.
  const part = redacted && (await apply(target, turnId, redacted.rest));
  if (redacted && part) {
    losses.push(
      `Changes to these files are not restored, because a key is redacted in them: ${describeFiles(redacted.files)}.`,
    );
    return { startTree: part.startTree, restored, losses };
  }
  // Part of a checkpoint matches no revision, so none of it is kept.
  if (redacted) await target.startOver();
  return { startTree: target.baseTree, restored: 0 };
}

/** A failing disk or a git that was killed says nothing about the patch, and the next attempt may restore it. */
function isFaultOfHost(error: unknown): boolean {
  if (error instanceof GitError) return error.exitCode === undefined || isFailingDisk(error);
  return error instanceof Error && 'syscall' in error;
}

/** Undefined if a patch does not fit. The files may then hold the other patch. */
async function apply(target: RestoreTarget, ownTurnId: string, { earlier, own }: CheckpointPatches) {
  const snapshots = target.snapshots();
  const fits = (patch: Buffer) =>
    snapshots.apply(patch).then(
      () => true,
      (error: unknown) => {
        if (isFaultOfHost(error)) throw error;
        target.onMisfit(error);
        return false;
      },
    );
  if (!(await fits(earlier))) return undefined;
  const beforeOwn = await snapshots.take();
  if (!(await fits(own))) return undefined;
  const tree = await snapshots.take();
  return { tree, startTree: ownTurnId === target.turnId ? beforeOwn : tree };
}
