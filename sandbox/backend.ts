import { existsSync, mkdirSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { execa } from 'execa';
import { failure } from '../protocol/errors.ts';
import { findToolchains } from './environment.ts';
import { createIdentity, createMissingControls, repositoryPaths } from './git-access.ts';
import { jvmVariables } from './jvm.ts';
import type { Argv, Launch, NamespaceSpec } from './messages.ts';
import { realPaths } from './paths.ts';
import { hiddenPathsOf, writeAccessOf, type SandboxPolicy } from './policy.ts';

/** One system's way to confine a command. An instance exists only once it has been seen to work. */
export interface Backend {
  /** Whether a command can be given a proxy and no other way out. */
  readonly filtersNetwork: boolean;
  /** What `unix_sockets` comes to on this host. */
  allowsUnixSockets(setting: boolean | undefined): boolean;
  wrap(argv: Argv, cwd: string, confinement: Confinement): Launch;
  /** Where commands are confined by the place that they start in, and not one by one. */
  plan?(confinement: Confinement): NamespacePlan;
}

export interface NamespacePlan {
  /** A sandbox is fit for the plan if it has a mount with each `key`. */
  mounts: { path: string; hides: boolean; key: string }[];
  /** `folder` is for the sandbox's pipes and logs. */
  specFor(folder: string): NamespaceSpec;
}

/** What a backend is to enforce on one command. */
export interface Confinement {
  layout: Layout;
  env: Record<string, string>;
  allowHosts: string[];
  hasProxy?: boolean;
  unixSockets?: boolean;
  /** Holds the logs of background processes. */
  logFolder?: string;
  /** Files that must not outlast the command. */
  removeOnExit: string[];
}

/** What a command may do with the file system, on top of a read-only root. All paths are real. */
export interface Layout {
  /** The host's folder that stands in for /tmp. */
  tmp: string;
  writable: string[];
  /** Read-only, and visible wherever they lie. */
  readable: string[];
  hidden: string[];
  /** Made visible, read-only, if they lie under /tmp or inside a hidden folder. */
  revealed: string[];
  /** Where they are visible, they show the host's changes at once. */
  live?: string[];
  /** Made read-only if they lie in a writable folder. */
  frozen: string[];
}

/** What a policy means on this host now. Never cached: credentials and repositories come and go between commands. */
export function confinementOf(policy: SandboxPolicy, env: Record<string, string>): Confinement {
  const { workspace, allowHosts = [] } = policy;
  const [home, tmp] = [privateFolder(policy.home), privateFolder(policy.tmp)];
  const canWrite = policy.mode === 'workspace-write';
  const repository = repositoryPaths(workspace);
  const { roots, git, frozen } = writeAccessOf(policy, repository);
  createMissingControls(git);
  if (canWrite && policy.gitWrite) createIdentity(home);
  const toolchains = findToolchains(env, [workspace, home, tmp, ...roots]);
  const hasProxy = allowHosts.length > 0 || policy.mayGainHosts === true;
  return {
    // The folders above the workspace may be in an overlay, where git would stop looking for its repository.
    env: {
      GIT_DISCOVERY_ACROSS_FILESYSTEM: '1',
      ...env,
      ...toolchains.env,
      HOME: home,
      TMPDIR: '/tmp',
      ...jvmVariables(env, allowHosts, tmp),
    },
    allowHosts,
    hasProxy,
    unixSockets: policy.unixSockets,
    removeOnExit: git.removeOnExit,
    layout: {
      tmp,
      writable: canWrite ? [home, workspace, ...roots, ...git.folders] : [home],
      readable: canWrite ? [] : [workspace],
      hidden: realPaths(hiddenPathsOf(policy)),
      revealed: [...repository.needed, ...toolchains.folders, ...(hasProxy ? nodePaths() : [])],
      live: repository.metadata.filter((path) => isOwnGitFolder(path, repository.needed)),
      // A background process may have made one of those that are to be removed.
      frozen: realPaths(frozen.filter((path) => !git.removeOnExit.includes(path))),
    },
  };
}

/** Not one that only a pointer names, which a command might have written. */
const isOwnGitFolder = (path: string, needed: string[]) =>
  existsSync(join(path, 'HEAD')) &&
  (needed.includes(path) || (basename(path) === '.git' && needed.includes(dirname(path))));

/** The worker's own Node opens the way to the proxy. */
const nodePaths = () => realPaths([process.execPath, join(dirname(process.execPath), '../lib')]);

function privateFolder(path: string): string {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  return realpathSync.native(path);
}

const PROBE_TIMEOUT_MS = 20_000;

const WITHOUT_SANDBOX = 'If this machine or container is itself disposable, pass --sandbox danger-full-access.';

export const refusal = (...lines: string[]) => failure('Sandbox', [...lines, WITHOUT_SANDBOX].join('\n'));

/** Has a sandbox's program run a command that does nothing, and throws a refusal if it cannot. */
export async function tryOut(
  [program, ...args]: Argv,
  extraStdio: (Uint8Array | 'pipe')[] = [],
  ...remedy: string[]
): Promise<void> {
  const run = await execa(program, [...args, '/bin/sh', '-c', 'exit 0'], {
    cwd: '/',
    env: {},
    extendEnv: false,
    stdio: ['ignore', 'ignore', 'pipe', ...extraStdio],
    timeout: PROBE_TIMEOUT_MS,
    reject: false,
  });
  if (run.exitCode === 0) return;
  const cause = run.stderr || run.originalMessage || `it ended with ${run.signal ?? `exit code ${run.exitCode}`}`;
  throw refusal(`The sandbox cannot start with ${program}: ${cause}`, ...remedy);
}
