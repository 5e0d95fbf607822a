import path from 'node:path';
import {
  hiddenPathsOf,
  isWithin,
  realHome,
  realPathOr,
  writableRootsOf,
  writeAccessOf,
  type SandboxPolicy,
} from '../../sandbox/index.ts';

/** Why a real path may not be written, or undefined if it may. */
export type WriteRule = (realPath: string) => string | undefined;

/** A patch runs outside bubblewrap, so this repeats what the sandbox allows a command. */
export async function writeRuleOf(policy: SandboxPolicy): Promise<WriteRule> {
  if (policy.mode === 'danger-full-access') return () => undefined;
  if (policy.mode === 'read-only') return () => 'the sandbox is read-only';
  const { roots: extraRoots, git, frozen } = writeAccessOf(policy);
  const own = await Promise.all([policy.workspace, policy.home, policy.tmp].map(realPathOr));
  const roots = [...own, ...extraRoots, ...git.folders];
  const hidden = await Promise.all(hiddenPathsOf(policy).map(realPathOr));
  // `.git` may be a link or a pointer to a folder of another name.
  const readOnly = await Promise.all(frozen.map(realPathOr));
  return (target) => {
    const root = roots.filter((folder) => isWithin(folder, target)).sort((a, b) => b.length - a.length)[0];
    if (root === undefined) return 'it leads outside the workspace';
    const covers = (folder: string) => folder !== root && isWithin(root, folder) && isWithin(folder, target);
    if (hidden.some(covers)) return 'the sandbox hides it';
    // In lower case, because some file systems ignore it.
    const isFrozen = readOnly.some(
      (file) => isWithin(root, file) && isWithin(file.toLowerCase(), target.toLowerCase()),
    );
    const isProject = root === own[0] || extraRoots.includes(root);
    const inDotGit = isProject && path.relative(root, target).toLowerCase().split('/').includes('.git');
    return inDotGit || isFrozen ? "git's own files are read-only" : undefined;
  };
}

/** The worker's path for one that a command in `folder` would use. Links and `..` are left in. */
export function hostPathOf(policy: SandboxPolicy, folder: string, written: string): string {
  const sandboxed = policy.mode !== 'danger-full-access';
  if (written === '~' || written.startsWith('~/')) return (sandboxed ? policy.home : realHome()) + written.slice(1);
  if (!path.isAbsolute(written)) return `${folder}/${written}`;
  const normal = path.normalize(written);
  const keepsItsPath = [policy.workspace, policy.home, ...writableRootsOf(policy)].some(
    (root) => isWithin(root, written) || isWithin(root, normal),
  );
  const inPrivateTmp = sandboxed && process.platform === 'linux' && !keepsItsPath && isWithin('/tmp', normal);
  return inPrivateTmp ? path.join(policy.tmp, path.relative('/tmp', normal)) : written;
}
