import { mkdirSync, realpathSync } from 'node:fs';
import { credentialPaths } from './credentials.ts';
import { realPath } from './host-paths.ts';
import type { Layout } from './mounts.ts';
import type { SandboxPolicy } from './policy.ts';
import { repositoryPaths } from './repository.ts';
import { findToolchains } from './toolchains.ts';

export interface Surroundings {
  layout: Layout;
  env: Record<string, string>;
}

/** What a policy means on this host now. Never cached: credentials and repositories come and go between commands. */
export function surroundingsOf(policy: SandboxPolicy, env: Record<string, string>): Surroundings {
  const { workspace } = policy;
  const [home, tmp] = [privateFolder(policy.home), privateFolder(policy.tmp)];
  const canWrite = policy.mode === 'workspace-write';
  const repository = repositoryPaths(workspace);
  const toolchains = findToolchains(env, [workspace, home, tmp]);
  return {
    env: { ...env, ...toolchains.env, HOME: home, TMPDIR: '/tmp' },
    layout: {
      tmp,
      writable: canWrite ? [home, workspace] : [home],
      readable: canWrite ? [] : [workspace],
      hidden: [...policy.hiddenPaths, ...credentialPaths()].flatMap((path) => realPath(path) ?? []),
      revealed: [...repository.needed, ...toolchains.folders],
      frozen: repository.metadata,
    },
  };
}

function privateFolder(path: string): string {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  return realpathSync.native(path);
}
