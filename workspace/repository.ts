import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Origin } from '../protocol/delivery.ts';
import { repositoryUrlSchema } from '../protocol/repository.ts';
import { gitFoldersIn, realPathOr } from '../sandbox/index.ts';
import { git, GitError } from './git.ts';

const MAX_METADATA_BYTES = 1024 * 1024;

/** The nearest folder, from `folder` upwards, that has a `.git`. Like git, it passes one with no HEAD in it. */
export async function repositoryRoot(folder: string): Promise<string | undefined> {
  const current = path.resolve(folder);
  const stat = (name: string) => fs.stat(path.join(current, name)).catch(() => undefined);
  const dotGit = await stat('.git');
  if (dotGit && (!dotGit.isDirectory() || (await stat('.git/HEAD')))) return current;
  return current === path.dirname(current) ? undefined : repositoryRoot(path.dirname(current));
}

/** A small file of a repository. Empty if it is anything else: the model may have put it there. */
export async function readMetadata(file: string): Promise<Buffer> {
  const stats = await fs.stat(file).catch(() => undefined);
  if (!stats?.isFile() || stats.size > MAX_METADATA_BYTES) return Buffer.alloc(0);
  return fs.readFile(file).catch(() => Buffer.alloc(0));
}

/** Real paths. They differ in a linked worktree, where `own` has HEAD and the index and `common` has the rest. */
export type GitFolders = { own: string; common: string };

export async function gitFoldersOf(root: string): Promise<GitFolders | undefined> {
  const dotGit = path.join(root, '.git');
  if (!(await fs.stat(dotGit).catch(() => undefined))) return undefined;
  const pointer = /^gitdir: (.+)/.exec((await readMetadata(dotGit)).toString())?.[1];
  const own = await realPathOr(path.resolve(root, pointer ?? '.git'));
  const common = (await readMetadata(path.join(own, 'commondir'))).toString().trimEnd();
  return { own, common: await realPathOr(path.resolve(own, common)) };
}

export async function objectFormatOf({ common }: GitFolders): Promise<'sha1' | 'sha256'> {
  const config = (await readMetadata(path.join(common, 'config'))).toString();
  return /^[ \t]*objectformat[ \t]*=[ \t]*sha256/im.test(config) ? 'sha256' : 'sha1';
}

/**
 * The one git command that runs in the user's repository, as only git knows every way to store refs. It opens neither
 * the index nor an object, so no setting can make it start a program.
 */
export async function headCommit(folders: GitFolders): Promise<string | null> {
  try {
    const options = { gitDir: folders.own, cwd: '/', timeoutMs: 10_000 };
    return (await git(['rev-parse', '--quiet', '--verify', 'HEAD'], options)).toString().trim();
  } catch (error) {
    if (error instanceof GitError && (error.exitCode !== undefined || error.timedOut)) return null;
    throw error;
  }
}

/** Without any credentials that the URL has. Undefined if the folder has no commit, or no origin that pawl can use. */
export async function originOf(folder: string, commit: string | null): Promise<Origin | undefined> {
  const root = await repositoryRoot(folder);
  const folders = root && (await gitFoldersOf(root));
  const input = folders ? await readMetadata(path.join(folders.common, 'config')) : undefined;
  if (!commit || !folders || !input?.includes('origin')) return undefined;
  const options = { gitDir: '/dev/null', cwd: '/', input };
  const value = await git(['config', '--file', '-', '--get', 'remote.origin.url'], options).catch(() => '');
  const written = value.toString().trim();
  const url = written.includes(':')
    ? written.replace(/^(https?:\/\/)[^/]*@/, '$1')
    : pathToFileURL(path.resolve(root, written)).href;
  if (!written || !repositoryUrlSchema.safeParse(url).success) return undefined;
  const head = await readMetadata(path.join(folders.own, 'HEAD'));
  const branch = /^ref: refs\/heads\/(.+)/.exec(head.toString())?.[1];
  return { url, branch, subfolder: path.relative(root, folder) || undefined };
}

/** Whether the repository or a submodule has a stash, or a branch that neither its working files nor its origin stand for. */
export async function hasWorkInRefs(root: string, baseCommit: string | null): Promise<boolean> {
  const folders = await gitFoldersOf(root);
  if (!folders) return false;
  for (const gitDir of gitFoldersIn(folders.common).filter((folder) => existsSync(path.join(folder, 'objects')))) {
    if (await hasOwnWorkInRefs({ own: gitDir, common: gitDir }, baseCommit)) return true;
  }
  return false;
}

async function hasOwnWorkInRefs(folders: GitFolders, baseCommit: string | null): Promise<boolean> {
  // This format opens no object, so as in `headCommit` no setting can make git start a program.
  const listing = await git(['for-each-ref', '--format=%(objectname) %(refname)'], {
    gitDir: folders.own,
    cwd: '/',
    timeoutMs: 10_000,
  });
  const refs = listing
    .toString()
    .split('\n')
    .map((line) => line.split(' '));
  const idsUnder = (prefix: RegExp) => refs.flatMap(([id, name = '']) => (prefix.test(name) ? id : []));
  const known = new Set([baseCommit, await headCommit(folders), ...idsUnder(/^refs\/remotes\//)]);
  return idsUnder(/^refs\/(heads\/|stash$)/).some((id) => !known.has(id));
}
