// Where a thread's branch stands, and what it has in common with the thread's files.

import { createHash } from 'node:crypto';
import type { ThreadBranch, ThreadChange } from '../../protocol/delivery.ts';
import { failure } from '../../protocol/errors.ts';
import { oneLine } from '../../protocol/text.ts';
import type { Fetched } from '../clones.ts';
import { changesBetween, treeWith } from '../trees.ts';
import { displayName, type Staging } from './staging.ts';

/** `pawl/` and the id. Where git would refuse that, a hash keeps different ids apart. */
export function defaultBranchOf(threadId: string): string {
  const plain = threadId.replaceAll('~', '-');
  const fit = plain.replace(/[^\w.+=-]+|\.{2,}|^\.|\.(lock)?$/g, '-');
  // No id that a caller chooses gives a branch with an `@`, so no other team's takes this one.
  if (fit === plain && fit.length <= 150) return `pawl/${threadId.replace('~team-', '@team-').replaceAll('~', '-')}`;
  return `pawl/${fit.slice(0, 100).replace(/\.+$/, '')}-${createHash('sha256').update(threadId).digest('hex').slice(0, 8)}`;
}

export const trailersOf = (threadId: string, turnId: string) => [
  `Pawl-Thread: ${oneLine(threadId, 1000)}`,
  `Pawl-Turn: ${oneLine(turnId, 1000)}`,
];

export interface Base {
  name: string;
  tip: string;
  /** The commit that the thread's change is put on. */
  commitOf: (change: ThreadChange) => string;
  fork: string;
}

export async function baseOf(staging: Staging, fetched: Fetched, thread: ThreadBranch, asked?: string): Promise<Base> {
  const cloned = thread.ref?.replace(/^refs\/heads\//, '');
  const name = thread.plan?.base ?? asked ?? (cloned && (await staging.tipOf(cloned)) ? cloned : fetched.defaultBranch);
  const tip = name && (await staging.tipOf(name));
  if (!tip)
    throw failure(
      'DeliveryRefused',
      `${fetched.url} has no branch ${name ?? 'by default'}. Name the base with --base.`,
    );
  // A folder's own commits were there before the thread, so they are not delivered.
  const fork = thread.plan?.fork ?? ((await staging.contains(tip, thread.firstCommit)) ? thread.firstCommit : tip);
  return { name, tip, fork, commitOf: ({ baseCommit }) => baseCommit ?? fork };
}

export async function findOn(staging: Staging, head: string, commits: string[] = []): Promise<string | undefined> {
  for (const commit of commits) if (await staging.contains(head, commit)) return commit;
  return undefined;
}

/** The tree from which both the thread's files and `head` have come. Undefined if the branch is not the thread's. */
export async function sharedTree(
  staging: Staging,
  thread: ThreadBranch,
  base: Base,
  head: string,
): Promise<string | undefined> {
  const pushed = thread.shared.flatMap((state) => (state.type === 'pushed' ? state.commits : []));
  // A rebase keeps the trailer, and so does a CI job that is run again with a new store.
  const own = (await findOn(staging, head, pushed)) ?? (await lastWithTrailer(staging, thread, `${base.tip}..${head}`));
  if (!own) return undefined;
  for (const state of thread.shared) {
    if (state.type === 'merged') {
      const tree = await staging.treeOf(state.commit).catch(() => undefined);
      if (tree) return visibleTree(staging, thread, base, tree);
    } else if (state.isCertain || (await findOn(staging, head, state.commits))) {
      const change = await state.change();
      return staging.apply(base.commitOf(change), change.patch);
    }
  }
  return visibleTree(staging, thread, base, own);
}

/** A commit's tree as the thread can have it. For a subfolder, what is outside stays as it was at the fork. */
export async function visibleTree(
  staging: Staging,
  { subfolder }: ThreadBranch,
  base: Base,
  commit: string,
): Promise<string> {
  const tree = await staging.treeOf(commit);
  if (!subfolder) return tree;
  const changes = await changesBetween(staging, base.fork, tree);
  const outside = changes.filter(({ file }) => !displayName(file).startsWith(`${subfolder}/`));
  return treeWith(
    staging,
    tree,
    outside.map(({ file, from }) => [file, from]),
  );
}

async function lastWithTrailer(
  staging: Staging,
  { threadId }: ThreadBranch,
  range: string,
): Promise<string | undefined> {
  const [trailer = ''] = trailersOf(threadId, '');
  const log = await staging.git(['log', '-z', '--format=%H%n%B', '--fixed-strings', `--grep=${trailer}`, range]);
  return log
    .split('\0')
    .map((entry) => entry.split('\n'))
    .find((lines) => lines.includes(trailer))?.[0];
}
