import { mkdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { credentialPaths } from './credentials.ts';
import { createIdentity, createMissingControls } from './git-write.ts';
import { realPath } from './host-paths.ts';
import type { Layout } from './mounts.ts';
import type { SandboxPolicy } from './policy.ts';
import { repositoryPaths } from './repository.ts';
import { findToolchains } from './toolchains.ts';
import { writeAccessOf } from './write-access.ts';

export interface Surroundings {
  layout: Layout;
  env: Record<string, string>;
  allowHosts: string[];
  /** Files that must not outlast the command. */
  strays: string[];
}

/** What a policy means on this host now. Never cached: credentials and repositories come and go between commands. */
export function surroundingsOf(policy: SandboxPolicy, env: Record<string, string>): Surroundings {
  const { workspace, allowHosts = [] } = policy;
  const [home, tmp] = [privateFolder(policy.home), privateFolder(policy.tmp)];
  const canWrite = policy.mode === 'workspace-write';
  const repository = repositoryPaths(workspace);
  const { roots, git, frozen } = writeAccessOf(policy, repository);
  createMissingControls(git);
  if (canWrite && policy.gitWrite) createIdentity(home);
  const toolchains = findToolchains(env, [workspace, home, tmp, ...roots]);
  const needsNode = allowHosts.length > 0;
  return {
    env: { ...env, ...toolchains.env, HOME: home, TMPDIR: '/tmp' },
    allowHosts,
    strays: git.strays,
    layout: {
      tmp,
      writable: canWrite ? [home, workspace, ...roots, ...git.folders] : [home],
      readable: canWrite ? [] : [workspace],
      hidden: existing([...policy.hiddenPaths, ...credentialPaths()]),
      revealed: [...repository.needed, ...toolchains.folders, ...(needsNode ? nodePaths() : [])],
      frozen: existing(frozen),
    },
  };
}

const existing = (paths: string[]) => paths.flatMap((path) => realPath(path) ?? []);

/** The worker's own Node opens the way to the proxy. */
const nodePaths = () => existing([process.execPath, join(dirname(process.execPath), '../lib')]);

function privateFolder(path: string): string {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  return realpathSync.native(path);
}
