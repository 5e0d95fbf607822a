import { fileURLToPath } from 'node:url';
import { failure } from '../../protocol/errors.ts';
import type { Workspace } from '../../protocol/events.ts';
import { matchesRepository } from '../../protocol/repository.ts';
import { exceeds, type SandboxMode } from '../../protocol/request.ts';
import { isWithin, realPath } from '../../sandbox/index.ts';
import type { Host } from './host.ts';

export function checkSandbox({ limits }: Host, mode: SandboxMode): void {
  if (!exceeds(mode, limits.maxSandbox)) return;
  throw failure(
    'InvalidRequest',
    `sandbox: this worker allows at most ${limits.maxSandbox} ([worker] max_sandbox), not ${mode}.`,
  );
}

export function checkWorkspace(host: Host, workspace: Workspace): void {
  if ('path' in workspace) return checkFolder(host, workspace.path, host.limits.workspaceRoots);
  const { url } = workspace.git;
  const { allowRepos, workspaceRoots } = host.limits;
  if (allowRepos && !allowRepos.some((pattern) => matchesRepository(pattern, url))) {
    throw failure(
      'WorkspaceInvalid',
      `This worker may not clone ${url}. Its operator can add it to [worker] allow_repos.`,
    );
  }
  // A clone of a local folder reads it as well as a path would.
  if (url.startsWith('file:')) checkFolder(host, fileURLToPath(url), allowRepos ? undefined : workspaceRoots);
}

function checkFolder({ home }: Host, folder: string, roots: string[] | undefined): void {
  const real = realPath(folder) ?? folder;
  if (isWithin(home, real)) throw failure('WorkspaceInvalid', `Cannot work in ${folder}: it is part of PAWL_HOME.`);
  if (roots && !roots.some((root) => isWithin(realPath(root) ?? root, real))) {
    throw failure(
      'WorkspaceInvalid',
      `This worker may not work in ${folder}. Its operator can add it to [worker] workspace_roots.`,
    );
  }
}
