import fs from 'node:fs/promises';
import path from 'node:path';
import { pathToFileURL, fileURLToPath } from 'node:url';
import { failure } from '../protocol/errors.ts';
import { matchesRepository } from '../protocol/repository.ts';
import { realPath } from '../sandbox/index.ts';
import { readMetadata } from './repository.ts';

/** What a fetch reads of a git directory. */
const SERVED = ['HEAD', 'refs', 'packed-refs', 'reftable', 'shallow'];

/** The real paths that a fetch from `folder` can read, by way of links, `.git` files, `commondir` and alternates. */
export async function sourcesOf(folder: string): Promise<string[]> {
  const found = new Set<string>();
  const entered = new Set<string>();
  /** Undefined if it does not exist, or was already entered in this role. */
  const enter = (role: string, target: string) => {
    const real = realPath(target);
    if (!real || entered.has(role + real)) return undefined;
    entered.add(role + real);
    found.add(real);
    return real;
  };
  // Joined as text, since the system resolves ".." after a link differently from `path.resolve`.
  const from = (base: string, target: string) => (path.isAbsolute(target) ? target : `${base}/${target}`);
  const read = async (file: string) => (await readMetadata(file)).toString().replace(/[\r\n]+$/, '');

  async function followLinks(target: string): Promise<void> {
    const real = enter('files', target);
    for (const entry of real ? await fs.readdir(real, { withFileTypes: true }).catch(() => []) : []) {
      if (!entry.isFile()) await followLinks(`${real}/${entry.name}`);
    }
  }
  async function followObjects(objects: string): Promise<void> {
    const real = enter('objects', objects);
    if (!real) return;
    await followLinks(real);
    for (const line of (await read(`${real}/info/alternates`)).split('\n')) {
      if (!line || line.startsWith('#')) continue;
      if (/^".*\\|\ufffd/.test(line)) throw unreadable(folder);
      await followObjects(from(real, line.replace(/^"(.*)".*/, '$1')));
    }
  }
  async function followGitDir(gitDir: string): Promise<void> {
    const real = enter('git', gitDir);
    if (!real) return;
    const pointer = /^gitdir: ([^]+)/.exec(await read(real))?.[1];
    const common = await read(`${real}/commondir`);
    if (`${pointer}${common}`.includes('\ufffd') || `${pointer}${common}`.includes('\0')) throw unreadable(folder);
    if (pointer) return followGitDir(from(path.dirname(gitDir), pointer));
    if (common) await followGitDir(from(real, common));
    if (!realPath(`${real}/HEAD`) && gitDir === folder) return;
    for (const name of SERVED) await followLinks(`${real}/${name}`);
    await followObjects(`${real}/objects`);
  }

  // Git takes the first of these that is a repository.
  for (const suffix of ['/.git', '', '.git/.git', '.git']) await followGitDir(folder + suffix);
  return [...found];
}

const unreadable = (folder: string) =>
  failure(
    'WorkspaceInvalid',
    `Cannot clone ${folder}: it points to another repository by a path that pawl cannot check.`,
  );

/** Whether a real path is in a repository that `pattern` allows. The links in what the operator spelled out are trusted. */
export function isInRepository(pattern: string, real: string): boolean {
  const fixed = pattern.includes('*') ? pattern.slice(0, pattern.lastIndexOf('/', pattern.indexOf('*'))) : pattern;
  const target = fixed.startsWith('file:///') ? realPath(fileURLToPath(fixed)) : undefined;
  const patterns = target ? [pattern, pathToFileURL(target).href + pattern.slice(fixed.length)] : [pattern];
  for (let folder = real; folder !== '/'; folder = path.dirname(folder)) {
    const url = pathToFileURL(folder).href;
    const spellings = [url, `${url}/`, url.replace(/\.git$/, ''), `file://${folder}`];
    if (patterns.some((each) => spellings.some((spelling) => matchesRepository(each, spelling)))) return true;
  }
  return false;
}
