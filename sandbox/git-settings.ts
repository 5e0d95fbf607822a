// What git needs to be told to work in a turn's workspace. The private HOME has none of the user's settings.
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import which from 'which';
import { gitFoldersIn, repositoryPaths } from './git-access.ts';
import { writeAccessOf, type SandboxPolicy } from './policy.ts';

type Setting = [key: string, value: string];

const LARGEST_FILE_BYTES = 1024 * 1024;

/** What `git lfs install` sets. */
export const LFS_FILTER: Setting[] = [
  ['filter.lfs.clean', 'git-lfs clean -- %f'],
  ['filter.lfs.smudge', 'git-lfs smudge -- %f'],
  ['filter.lfs.process', 'git-lfs filter-process'],
  ['filter.lfs.required', 'true'],
];

export const hasGitLfs = (): boolean => which.sync('git-lfs', { nothrow: true, path: process.env.PATH }) !== null;

/** `env`, with the settings added to any that it gives git already. Most workspaces need none. */
export function withGitSettings(env: Record<string, string>, policy: SandboxPolicy): Record<string, string> {
  const settings = settingsFor(policy);
  if (settings.length === 0) return env;
  const first = Number(env.GIT_CONFIG_COUNT) || 0;
  const variables = settings.flatMap(([key, value], index): Setting[] => [
    [`GIT_CONFIG_KEY_${first + index}`, key],
    [`GIT_CONFIG_VALUE_${first + index}`, value],
  ]);
  return { ...env, ...Object.fromEntries(variables), GIT_CONFIG_COUNT: String(first + settings.length) };
}

function settingsFor(policy: SandboxPolicy): Setting[] {
  const repository = repositoryPaths(policy.workspace);
  const { nearest } = repository;
  if (!nearest) return [];
  const isSandboxed = policy.mode !== 'danger-full-access';
  const settings: Setting[] = [];

  const isForeign = (path: string) => existsSync(path) && statSync(path).uid !== process.getuid?.();
  if ([nearest.root, nearest.gitDir].some(isForeign)) {
    // In the sandbox, another user's configuration can do no more than the command itself.
    const trusted = isSandboxed ? ['*'] : [nearest.root, `${nearest.root}/*`];
    settings.push(...trusted.map((folder): Setting => ['safe.directory', folder]));
  }

  const withLfs = gitFoldersIn(nearest.commonDir).filter((folder) => existsSync(join(folder, 'lfs')));
  const usesLfs = withLfs.length > 0 || holds(join(nearest.root, '.gitattributes'), 'filter=lfs');
  if (!isSandboxed || !usesLfs || !hasGitLfs()) return settings;
  if (!withLfs.every((gitDir) => holds(join(gitDir, 'config'), '[filter "lfs"]'))) settings.push(...LFS_FILTER);
  // Even for `git status`, git-lfs writes a copy of each file that it looks at.
  if (writeAccessOf(policy, repository).git.folders.length === 0)
    settings.push(['lfs.storage', join(process.platform === 'linux' ? '/tmp' : policy.tmp, '.git-lfs')]);
  return settings;
}

function holds(file: string, text: string): boolean {
  try {
    const stats = statSync(file);
    return stats.isFile() && stats.size <= LARGEST_FILE_BYTES && readFileSync(file, 'utf8').includes(text);
  } catch {
    return false;
  }
}
