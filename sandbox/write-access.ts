import { credentialPaths } from './credentials.ts';
import { gitAccess, type GitAccess } from './git-write.ts';
import { crossesLinkIn, isWithin, realPath } from './host-paths.ts';
import type { SandboxPolicy } from './policy.ts';
import { repositoryPaths } from './repository.ts';

/** What the policy's settings open and close, for commands and patches alike. */
export interface WriteAccess {
  /** The real paths of `writable_roots`. */
  roots: string[];
  git: GitAccess;
  /** Read-only although they may lie in a writable folder. Some may not exist. */
  frozen: string[];
}

export function writeAccessOf(policy: SandboxPolicy, repository = repositoryPaths(policy.workspace)): WriteAccess {
  const roots = writableRootsOf(policy);
  const mayCommit = policy.gitWrite && policy.mode === 'workspace-write';
  const git = gitAccess(mayCommit ? repository.nearest : undefined, [policy.workspace, ...roots]);
  const metadata = [repository, ...roots.map(repositoryPaths)].flatMap((paths) => paths.metadata);
  return { roots, git, frozen: [...metadata.filter((path) => !git.folders.includes(path)), ...git.controls] };
}

/** Those that exist, are not themselves hidden, and do not lie in a folder that is writable anyway. */
export function writableRootsOf({ mode, writableRoots = [], ...policy }: SandboxPolicy): string[] {
  if (mode !== 'workspace-write' || writableRoots.length === 0) return [];
  const real = (paths: string[]) => paths.flatMap((path) => realPath(path) ?? []);
  const writable = real([policy.workspace, policy.home, policy.tmp, ...writableRoots]);
  const hidden = real([...policy.hiddenPaths, ...credentialPaths()]);
  // A link that a command could have planted must not decide where the next command writes.
  const roots = real(writableRoots.filter((root) => !crossesLinkIn(writable, root)));
  const isRedundant = (root: string) =>
    isWithin(policy.workspace, root) || roots.some((other) => other !== root && isWithin(other, root));
  return roots.filter((root) => !hidden.includes(root) && !isRedundant(root));
}
