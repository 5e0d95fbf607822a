// The URLs that a repository's own files name, in `.gitmodules` and `.lfsconfig`. Whoever can commit chooses them.
import { pathToFileURL } from 'node:url';
import { failure } from '../protocol/errors.ts';
import type { Host } from '../protocol/hosts.ts';
import { repositoryUrlSchema } from '../protocol/repository.ts';
import { checkWorkspace } from './folders.ts';
import { gitPaths, bytesOf, type GitOptions } from './git.ts';

const SERVER = /^(?:[a-z]+:\/\/[^/]*|[^/:]+@(?:\[[^\]/]*\]|[^/:]+):)/;

export const transportOf = (url: string) => /^([a-z]+):\/\//.exec(url)?.[1] ?? 'ssh';

export const serverOf = (url: string) => SERVER.exec(url)?.[0] ?? '';

/** The settings of a committed file, with the last value of each key. Includes are not followed. */
export async function readSettings(file: string, repository: GitOptions): Promise<Map<string, string>> {
  const entries = await gitPaths(['config', '--no-includes', '-z', '--list', `--blob=HEAD:${file}`], repository);
  return new Map(
    entries.map((entry) => {
      const [key = '', ...value] = bytesOf(entry).toString().split('\n');
      return [key, value.join('\n')];
    }),
  );
}

/** As git does, it takes `./` and `../` from the parent's URL. They never lead to another server. */
export function resolveUrl(written: string, parent: string): string {
  if (written.startsWith('/')) return pathToFileURL(written).href;
  if (!/^\.\.?\//.test(written)) return written;
  const server = serverOf(parent);
  const below = parent.slice(server.length);
  const segments = below.split('/').filter(Boolean);
  for (const segment of written.split('/')) {
    if (segment === '..' && segments.pop() === undefined) throw refusal('Its relative URL leads off the server.');
    if (!['', '.', '..'].includes(segment)) segments.push(segment);
  }
  return server + (below.startsWith('/') ? '/' : '') + segments.join('/');
}

/** Throws unless a repository at `parent` may have this host fetch from `url`. */
export async function checkLinkedUrl(host: Host, url: string, parent: string): Promise<void> {
  const problem = repositoryUrlSchema.safeParse(url).error?.issues[0]?.message;
  if (problem) throw refusal(`Its URL ${problem}.`);
  const [own, parents] = [transportOf(url), transportOf(parent)];
  // Not the other way round, which would send a token in the clear.
  const isUpgrade = parents === 'http' && own === 'https';
  if (own !== parents && !isUpgrade) throw refusal(`${url} uses ${own}, and its parent was cloned by ${parents}.`);
  await checkWorkspace(host, { git: { url } });
}

export const refusal = (reason: string) => failure('WorkspaceInvalid', reason);
