// Gives a fresh clone its LFS files, by way of the host's cache.
import { randomUUID } from 'node:crypto';
import { constants, existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { describeError, TurnFailure } from '../protocol/errors.ts';
import type { Host } from '../protocol/hosts.ts';
import { hasGitLfs, LFS_FILTER, realPath } from '../sandbox/index.ts';
import { bytesOf, git, GitError, gitPaths, joinPaths, toBytePath, type BytePath } from './git.ts';
import {
  LFS_FILES,
  objectFile,
  parsePointer,
  POINTER_START,
  pointerTo,
  readPointerText,
  type Pointer,
} from './lfs-pointers.ts';
import { checkLinkedUrl, readSettings, refusal, resolveUrl, transportOf } from './linked-urls.ts';
import type { Remote } from './remote.ts';
import { gitFoldersOf } from './repository.ts';
import { optionsIn, type Checkout, type LeftOut } from './submodules.ts';

const CHECKOUT_TIMEOUT_MS = 60 * 60_000;

interface LfsOptions {
  host: Host;
  /** Runs `work` on the git directory that caches the checkout's repository, under its lock. */
  withCache: <T>(work: (cache: string) => Promise<T>) => Promise<T>;
  openRemote: (url: string) => Promise<Remote>;
  signal: AbortSignal;
}

/** `endpoint` is what git-lfs is given, and `url` is the repository that it belongs to. */
interface Server {
  url: string;
  endpoint: string;
}

/** Replaces pointers with their content. Returns the files that stay pointers, by their absolute paths. */
export async function addLfsFiles(checkout: Checkout, options: LfsOptions): Promise<LeftOut[]> {
  const absolute = (file: BytePath) => bytesOf(`${toBytePath(checkout.folder)}/${file}`);
  const leave = (file: BytePath, reason: string) => ({ path: absolute(file).toString(), reason });
  const pointers = new Map<BytePath, Pointer>();
  const unsupported: LeftOut[] = [];
  for (const file of await gitPaths(['ls-files', '-z', '--', LFS_FILES], optionsIn(checkout))) {
    const text = (await readPointerText(absolute(file))) ?? '';
    const pointer = parsePointer(text);
    if (pointer) pointers.set(file, pointer);
    else if (text.startsWith(POINTER_START)) unsupported.push(leave(file, 'They are not in the standard form.'));
  }
  if (pointers.size === 0) return unsupported;

  // A command that checks out an object which the clone lacks gets its pointer, rather than an error.
  await git(['config', 'lfs.skipdownloaderrors', 'true'], optionsIn(checkout));
  const problem = await fetchObjects(checkout, [...pointers.values()], options).catch((error: unknown) => {
    options.signal.throwIfAborted();
    if (error instanceof TurnFailure) return describeError(error);
    throw error;
  });
  const fetched = new Set(
    [...pointers].filter(([, each]) => existsSync(objectFile(checkout.gitDir, each))).map(([file]) => file),
  );
  if (fetched.size > 0) {
    for (const file of fetched) await fs.rm(absolute(file));
    await checkOut(checkout, [...fetched]);
  }
  const reason = problem ?? 'The server does not have them, or .lfsconfig excludes them.';
  return [
    ...unsupported,
    ...[...pointers.keys()].filter((file) => !fetched.has(file)).map((file) => leave(file, reason)),
  ];
}

/** Copies to the clone as many objects as can be had. Returns why a fetch failed, if one did. */
async function fetchObjects(checkout: Checkout, pointers: Pointer[], options: LfsOptions): Promise<string | undefined> {
  if (!hasGitLfs()) throw refusal('git-lfs is not installed on the worker.');
  const { url, endpoint } = await lfsServerOf(checkout, options.host);
  if (transportOf(url) === 'file') {
    // git-lfs would run git in the source, and so obey its configuration.
    await copyObjects(await localGitDir(fileURLToPath(url)), checkout.gitDir, pointers, options.signal);
    return undefined;
  }
  return options.withCache(async (cache) => {
    const lacking = await copyObjects(cache, checkout.gitDir, pointers, options.signal);
    if (lacking.length === 0) return undefined;
    // Any that are there are damaged.
    for (const pointer of lacking) await fs.rm(objectFile(cache, pointer), { force: true });
    const storage = path.join(cache, 'lfs');
    const problem = await (await options.openRemote(url)).fetchLfs(checkout.folder, endpoint, storage);
    // Its logs quote the environment and the server.
    await fs.rm(path.join(storage, 'logs'), { recursive: true, force: true });
    await copyObjects(cache, checkout.gitDir, lacking, options.signal);
    return problem;
  });
}

export const lfsEndpointOf = (url: string) =>
  /^https?:/.test(url) ? `${url.replace(/(\.git)?\/*$/, '')}.git/info/lfs` : url;

async function lfsServerOf(checkout: Checkout, host: Host): Promise<Server> {
  const hasSettings = await fs.lstat(path.join(checkout.folder, '.lfsconfig')).catch(() => undefined);
  if (hasSettings && !hasSettings.isFile()) throw refusal('.lfsconfig is not a regular file.');
  const settings = await (hasSettings && readSettings('.lfsconfig', optionsIn(checkout)))?.catch((error: unknown) => {
    throw error instanceof GitError ? refusal('.lfsconfig cannot be read.') : error;
  });
  // git-lfs follows includes, to any file of the host.
  if ([...(settings?.keys() ?? [])].some((key) => /^include(if)?\./.test(key)))
    throw refusal('.lfsconfig includes another file.');
  const written = settings?.get('lfs.url') ?? settings?.get('remote.origin.lfsurl');
  if (!written) {
    const { url } = checkout;
    if (transportOf(url) === 'git') throw refusal('A git:// server has no LFS.');
    return { url, endpoint: lfsEndpointOf(url) };
  }
  const endpoint = resolveUrl(written, checkout.url);
  const url = endpoint.replace(/\/info\/lfs\/?$/, '');
  if (url === checkout.url || url === `${checkout.url}.git`) return { url: checkout.url, endpoint };
  const check = (each: string) => checkLinkedUrl(host, each, checkout.url).then(() => ({ url: each, endpoint }));
  return check(url).catch(() => check(endpoint));
}

/** Git takes the first of these that is a repository. */
export async function localGitDir(folder: string): Promise<string> {
  for (const root of [folder, `${folder}.git`]) {
    const gitDir = (await gitFoldersOf(root))?.common ?? root;
    if (existsSync(path.join(gitDir, 'HEAD'))) return gitDir;
  }
  return folder;
}

const isReadable = (file: string) =>
  fs.access(file, constants.R_OK).then(
    () => true,
    () => false,
  );

/** Copies the objects that are whole, and returns the others. No link is followed out of `from`. */
async function copyObjects(from: string, to: string, pointers: Pointer[], signal: AbortSignal): Promise<Pointer[]> {
  const lacking: Pointer[] = [];
  const real = realPath(from) ?? from;
  for (const pointer of pointers) {
    signal.throwIfAborted();
    const [source, target] = [objectFile(real, pointer), objectFile(to, pointer)];
    if (existsSync(target)) continue;
    const stats = realPath(source) === source && (await isReadable(source)) ? await fs.stat(source) : undefined;
    if (stats?.isFile() && stats.size === pointer.size) {
      const copy = `${target}.${randomUUID()}`;
      await fs.mkdir(path.dirname(copy), { recursive: true });
      await fs.copyFile(source, copy, constants.COPYFILE_FICLONE);
      await ((await pointerTo(copy))?.oid === pointer.oid ? fs.rename(copy, target) : fs.rm(copy));
    }
    if (!existsSync(target)) lacking.push(pointer);
  }
  return lacking;
}

/** Git writes the files, so that its index knows them as unchanged. */
async function checkOut(checkout: Checkout, files: BytePath[]): Promise<void> {
  const options = optionsIn(checkout);
  for (const setting of LFS_FILTER) await git(['config', ...setting], options);
  // Every object is here. Even so, git-lfs is to know of no server, and to install no hook.
  const settings = ['lfs.url=file:///dev/null', 'lfs.fetchinclude=', 'lfs.fetchexclude=', 'core.hooksPath=/dev/null'];
  await git([...settings.flatMap((setting) => ['-c', setting]), 'checkout-index', '--index', '-z', '--stdin'], {
    ...options,
    input: joinPaths(files),
    timeoutMs: CHECKOUT_TIMEOUT_MS,
  });
}
