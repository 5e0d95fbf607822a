// Merges into a thread's files what people have pushed to its branch and, if asked, the base's new commits.

import type { ThreadBranch, ThreadChange } from '../../protocol/delivery.ts';
import { failure } from '../../protocol/errors.ts';
import type { Fetched } from '../clones.ts';
import { baseOf, sharedTree, visibleTree } from './history.ts';
import type { Staging } from './staging.ts';

const MAX_PATCH_BYTES = 32 * 1024 * 1024;

export interface UpdateRequest {
  thread: ThreadBranch;
  change: ThreadChange;
  base?: string;
  withBase: boolean;
}

export interface Update {
  /** The commit of the branch that the files now have. */
  head?: string;
  /** The names of the branches that had something new. */
  from: string[];
  conflicts: string[];
  /** For a clone, `patch` applies to this commit. For a folder it is null, and `patch` applies to the files as they are. */
  baseCommit: string | null;
  patch: Buffer;
}

/** Undefined if there is nothing new. */
export async function mergeNewCommits(
  staging: Staging,
  fetched: Fetched,
  request: UpdateRequest,
): Promise<Update | undefined> {
  const { thread, change, withBase } = request;
  const base = await baseOf(staging, fetched, thread, request.base);
  let baseCommit = base.commitOf(change);
  const files = await staging.apply(baseCommit, change.patch);
  let tree = files;
  const [from, conflicts] = [[] as string[], new Set<string>()];

  const tip = thread.plan && (await staging.tipOf(thread.plan.branch));
  const shared = tip && (await sharedTree(staging, thread, base, tip));
  const head = shared ? tip : undefined;
  const theirs = head && (await visibleTree(staging, thread, base, head));
  if (thread.plan && head && shared && theirs && shared !== theirs) {
    const merged = await staging.mergeTrees(shared, tree, theirs);
    tree = merged.tree;
    for (const file of merged.conflicts) conflicts.add(file);
    from.push(thread.plan.branch);
    // A person may have merged the base into the branch, and then that is no part of the thread's change.
    const fork = await staging.mergeBase(head, base.tip);
    if (fork && (await staging.contains(fork, baseCommit))) baseCommit = fork;
  }
  if (withBase && !(await staging.contains(baseCommit, base.tip))) {
    const merged = await staging.merge(await staging.commit({ tree, parents: [baseCommit] }), base.tip);
    [tree, baseCommit] = [merged.tree, base.tip];
    for (const file of merged.conflicts) conflicts.add(file);
    from.push(base.name);
  }
  if (from.length === 0) return undefined;

  const patch = await staging.workingPatch(change.baseCommit ? baseCommit : files, tree, MAX_PATCH_BYTES);
  if (!patch) throw failure('DeliveryRefused', 'The merged change would be over 32 MiB.');
  return { head, from, conflicts: [...conflicts], baseCommit: change.baseCommit && baseCommit, patch };
}
