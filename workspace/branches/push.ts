// Brings a thread's branch to the wanted state. It looks at the remote first, so it can be repeated at any point.

import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import type { PushPlan, ThreadBranch, ThreadChange } from '../../protocol/delivery.ts';
import { failure } from '../../protocol/errors.ts';
import { crossesLinkIn, hasGitLfs } from '../../sandbox/index.ts';
import type { Fetched } from '../clones.ts';
import { objectFile } from '../lfs-pointers.ts';
import { lfsEndpointOf, localGitDir } from '../lfs.ts';
import { changesBetween, GITLINK_MODE, treeWith, type FileChange } from '../trees.ts';
import { baseOf, findOn, sharedTree, type Base } from './history.ts';
import { refuseContent, refusePaths, type Rules } from './refusals.ts';
import type { Staging } from './staging.ts';

const OIDS_A_COMMAND = 1000;

export interface PushRequest extends Rules {
  thread: ThreadBranch;
  change: ThreadChange;
  branch: string;
  base?: string;
  message: string;
  /** Of an earlier attempt of this turn, or else a new one's. */
  signed: Pick<PushPlan, 'author' | 'at' | 'commits'>;
  /** Must have stored the plan before it returns. */
  beforePush: (plan: PushPlan) => Promise<void>;
}

export interface Pushed {
  commit: string;
  base: string;
  /** The commit has the files of the workspace, no more and no fewer. */
  isExact: boolean;
}

const refused = (message: string) => failure('DeliveryRefused', message);

/** Undefined if there is neither a change nor a branch. */
export async function pushChange(
  staging: Staging,
  fetched: Fetched,
  request: PushRequest,
): Promise<Pushed | undefined> {
  const { thread, change, branch, message, signed } = request;
  const head = await staging.tipOf(branch);
  // A push that never arrived does not bind the thread to its base.
  const hasNewBase = !head && request.base && request.base !== thread.plan?.base;
  const base = await baseOf(staging, fetched, hasNewBase ? { ...thread, plan: undefined } : thread, request.base);
  if (branch === base.name || branch === fetched.defaultBranch)
    throw refused(
      `pawl never pushes to ${branch}, which is the base or the default branch. Name another with --branch.`,
    );

  const baseCommit = base.commitOf(change);
  const files = await staging.apply(baseCommit, change.patch);
  const result = async (commit: string) => {
    const isExact = (await staging.treeOf(commit)) === (change.baseCommit ? files : change.tree);
    return { commit, base: base.name, isExact };
  };
  const landed = head && (await findOn(staging, head, signed.commits));
  if (landed) return result(landed);
  if (!head && thread.shared.some((state) => state.type === 'merged' || state.isCertain))
    throw refused(`The branch ${branch} has been deleted. To deliver the thread anew, name another with --branch.`);

  // After an update, the files have commits of the base that the branch lacks.
  const isMerge = head && !(await staging.contains(head, baseCommit));
  const parents = head ? [head, ...(isMerge ? [baseCommit] : [])] : [baseCommit];
  const wanted = head ? await withCommitsOf(staging, request, base, head, files) : files;
  const start = isMerge ? (await staging.merge(head, baseCommit)).tree : (head ?? baseCommit);
  const changes = await changesBetween(staging, start, wanted);
  // The workspace has a submodule's files and not its entry, so the thread cannot have changed that.
  const links = changes.filter(({ from, to }) => from.mode === GITLINK_MODE || to.mode === GITLINK_MODE);
  const tree = await treeWith(
    staging,
    wanted,
    links.map(({ file, from }) => [file, from]),
  );
  if (changes.length === links.length && !isMerge) return head ? result(head) : undefined;

  refusePaths(
    changes.filter((each) => !links.includes(each)),
    change.omitted,
    request,
  );
  await refuseContent(staging, parents, tree, request);
  const commit = await staging.commit({ tree, parents, message, ...signed });
  await uploadLfs(staging, fetched, tree, changes);
  const commits = [...new Set([...signed.commits, commit])];
  await request.beforePush({ ...signed, commits, branch, base: base.name, fork: base.fork });
  await fetched.remote.push(staging.gitDir, commit, branch, head);
  return result(commit);
}

/** The thread's files, with whatever people have pushed that those lack. */
async function withCommitsOf(
  staging: Staging,
  { thread, branch }: PushRequest,
  base: Base,
  head: string,
  files: string,
) {
  const shared = await sharedTree(staging, thread, base, head);
  if (!shared)
    throw refused(`The branch ${branch} exists, and its history is not this thread's. Name another with --branch.`);
  const { tree, conflicts } = await staging.mergeTrees(shared, files, await staging.treeOf(head));
  if (conflicts.length === 0) return tree;
  const names = conflicts.slice(0, 10).join(', ');
  throw refused(
    `Someone has pushed to ${branch}, and that conflicts with the change in ${names}. Resume the turn to have it resolved.`,
  );
}

/** Before the push, since a forge may refuse a pointer to nothing. */
async function uploadLfs(
  staging: Staging,
  { url, remote }: Fetched,
  tree: string,
  changes: FileChange[],
): Promise<void> {
  const objects = changes.flatMap(({ to }) => staging.lfsObjects.get(to.id) ?? []);
  if (objects.length === 0) return;
  const setting = [
    'config',
    '--blob',
    `${tree}:.lfsconfig`,
    '--get-regexp',
    String.raw`^(lfs\.(push)?url|remote\..*\.lfsurl)$`,
  ];
  if (await staging.git(setting).catch(() => ''))
    throw refused(
      "The change has LFS files, and .lfsconfig names a server for them. pawl uploads only to the repository's own.",
    );

  const isLocal = url.startsWith('file:');
  const gitDir = isLocal ? await fs.realpath(await localGitDir(fileURLToPath(url))) : staging.gitDir;
  for (const object of objects) {
    const file = objectFile(gitDir, object);
    if (isLocal && crossesLinkIn([gitDir], file)) throw refused(`The LFS folder of ${url} leads elsewhere.`);
    await fs.mkdir(path.dirname(file), { recursive: true });
    const draft = `${file}.${randomUUID()}`;
    await fs.writeFile(draft, object.bytes, { flag: 'wx' });
    await fs.rename(draft, file);
  }
  if (isLocal) return;
  if (!hasGitLfs())
    throw refused(
      'The change has LFS files, and git-lfs is not installed on the worker. Install it, and deliver the turn.',
    );
  const oids = objects.map(({ oid }) => oid);
  while (oids.length) await remote.pushLfs(gitDir, lfsEndpointOf(url), oids.splice(0, OIDS_A_COMMAND));
}
