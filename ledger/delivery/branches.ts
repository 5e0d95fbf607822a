// What the store knows of a thread's change and of its branch. With this, any worker can deliver it.

import type { SharedState, ThreadBranch, ThreadChange } from '../../protocol/delivery.ts';
import { describeFiles } from '../../protocol/diffs.ts';
import { failure } from '../../protocol/errors.ts';
import { isClone } from '../../protocol/events.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { readPatch } from '../diffs.ts';
import type { Readable } from '../ledger.ts';
import { turnsOf } from '../queries.ts';
import type { Turn } from '../turn.ts';

const TOO_LARGE_ADVICE =
  'A delivery takes up to 32 MiB, and new files of up to 10 MiB each. Resume the turn to have them removed or ignored.';

/** The thread's files at the end of `turn`. Throws unless the store has exactly those. */
export async function changeUpTo(from: Readable, turn: Turn): Promise<ThreadChange> {
  const { bytes, stale, truncated, omitted, redacted } = await readPatch(from, turn, false);
  if (stale) {
    const advice = `Resume it, so that a host takes it: ${pawlCommand('resume', turn.id)}`;
    throw failure('DeliveryRefused', `The host was lost before it took the last diff of turn ${turn.id}. ${advice}`);
  }
  if (truncated) throw failure('DeliveryRefused', `The change is too large. ${TOO_LARGE_ADVICE}`);
  if (redacted) {
    const message = `The change holds a key that the worker knows, in ${describeFiles(redacted)}. Resume the turn to have it removed, and replace the key.`;
    throw failure('DeliveryRefused', message);
  }
  const diffs = await diffsUpTo(from, turn);
  const changed = new Set(diffs.flatMap((diff) => JSON.parse(diff.changed_files) as string[]));
  // A large file that was there before, and that no turn has touched, is no part of the change.
  const isLeftOut =
    omitted && (omitted.count > omitted.names.length || omitted.names.some((name) => changed.has(name)));
  if (isLeftOut) throw failure('DeliveryRefused', `Too large: ${describeFiles(omitted)}. ${TOO_LARGE_ADVICE}`);

  const turns = await turnsOf(from, turn.threadId);
  const last = diffs.at(-1);
  const { placement } =
    turns.find(({ ordinal }) => ordinal === last?.ordinal) ?? turns.find((each) => each.placement.current) ?? turn;
  return {
    baseCommit: isClone(turn.workspace) ? (placement.current?.baseCommit ?? null) : null,
    patch: Buffer.from(bytes),
    tree: last?.tree ?? '',
    omitted: omitted?.names ?? [],
  };
}

const diffsUpTo = ({ db }: Readable, { threadId, ordinal }: Turn) =>
  db
    .selectFrom('diffs')
    .innerJoin('turns', 'turns.id', 'diffs.turn_id')
    .select(['ordinal', 'tree', 'changed_files'])
    .where('thread_id', '=', threadId)
    .where('ordinal', '<=', ordinal)
    .orderBy('ordinal')
    .execute();

/** The branch of that name as `turn` finds it, or else the one that the thread pushed to last. */
export async function branchOf(from: Readable, turn: Turn, name?: string): Promise<ThreadBranch> {
  const { threadId, workspace } = turn;
  const turns = await turnsOf(from, threadId);
  const first = turns.find(({ placement }) => placement.current)?.placement.current;
  const source = isClone(workspace)
    ? workspace.git
    : first?.origin && { url: first.origin.url, ref: first.origin.branch };
  if (!first) throw failure('DeliveryRefused', 'The thread never had its files, so it has no change.');
  if (!source || !first.baseCommit) throw failure('DeliveryRefused', NO_ORIGIN);

  const branch = name ?? turns.findLast(({ delivery }) => delivery.pushPlan)?.delivery.pushPlan?.branch;
  const pushers = turns.filter(({ delivery }) => delivery.pushPlan && delivery.pushPlan.branch === branch);
  const later = pushers.find(({ ordinal }) => ordinal > turn.ordinal);
  if (later) throw failure('DeliveryRefused', `The later turn ${later.id} has been pushed, and has this one's change.`);

  // A merge counts once a diff has been taken of its files.
  const lastDiff = (await diffsUpTo(from, turn)).at(-1)?.ordinal ?? 0;
  const since = turns.filter(({ ordinal }) => ordinal >= (pushers[0]?.ordinal ?? Infinity) && ordinal <= turn.ordinal);
  const shared = since.flatMap((each): SharedState[] => {
    const { mergedHead, pushPlan, delivered } = each.delivery;
    const isMerged = mergedHead && each.ordinal <= lastDiff && each !== pushers[0];
    const merged: SharedState[] = isMerged ? [{ type: 'merged', commit: mergedHead }] : [];
    if (!pushPlan || !pushers.includes(each) || each.id === turn.id) return merged;
    const isCertain = delivered?.branch === branch;
    return [...merged, { type: 'pushed', commits: pushPlan.commits, isCertain, change: () => changeUpTo(from, each) }];
  });
  const plan = pushers.at(-1)?.delivery.pushPlan ?? undefined;
  const subfolder = isClone(workspace) ? undefined : first.origin?.subfolder;
  return { threadId, ...source, subfolder, firstCommit: first.baseCommit, plan, shared: shared.reverse() };
}

export const NO_ORIGIN =
  'When its thread began, the folder had no commit, or no remote named origin, so there is nowhere to push. Add one and start a new thread, or use pawl diff.';

/** The thread's latest turn that has a pull request. */
export const withPullRequest = (turns: Turn[]) => turns.findLast(({ delivery }) => delivery.delivered?.number);
