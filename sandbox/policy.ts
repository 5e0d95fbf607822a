import { join, resolve } from 'node:path';
import type { SandboxMode } from '../protocol/request.ts';
import { gitAccess, repositoryPaths, type GitAccess } from './git-access.ts';
import { knownHomes } from './homes.ts';
import { crossesLinkIn, isWithin, realHome, realPaths } from './paths.ts';

/** What the commands and patches of one turn may touch. All paths are absolute. */
export interface SandboxPolicy {
  /** Commands with one id share a sandbox, which lasts until `Sandbox.stop`. A turn and its sub-agents have one. */
  id: string;
  mode: SandboxMode;
  /** The real path of the working folder. */
  workspace: string;
  /** A sandboxed command's HOME: private, writable, and lasting the thread. */
  home: string;
  /** What a sandboxed command sees as /tmp: private, writable, and lasting the turn. */
  tmp: string;
  /** Files and folders that a command must not read. The three folders above may lie inside one. */
  hiddenPaths: string[];
  /** Variables of the worker that a command inherits, beside PATH, USER, LANG and the like. */
  passEnv: string[];
  /** Writable in `workspace-write`, beside the workspace. */
  writableRoots?: string[];
  /** Whether `.git` is writable in `workspace-write`. */
  gitWrite?: boolean;
  /** What the filtering proxy lets through. With none, there is no proxy. */
  allowHosts?: string[];
  /** Where commands and patches start, if that is a folder below the workspace. */
  cwd?: string;
  /** Set as they are, keys included. Only an environment's setup has any key. */
  env?: Record<string, string>;
  /** Shell text that runs whenever the sandbox starts. */
  start?: string;
  /** Unset: allowed wherever the host's own can be kept out of reach. */
  unixSockets?: boolean;
  /** Hosts may be granted to a call, so the sandbox has a proxy even without `allowHosts`. */
  mayGainHosts?: boolean;
  /** Set for one call that was granted more: what the turn's other commands have. */
  usual?: Pick<SandboxPolicy, 'mode' | 'allowHosts'>;
  /** Of everything in the sandbox together. Each has a default. */
  limits?: { memoryBytes?: number; maxProcesses?: number; diskBytes?: number };
}

export const startFolderOf = ({ workspace, cwd = '.' }: SandboxPolicy): string => resolve(workspace, cwd);

/** For a command that the operator wrote, such as a hook: unconfined, with those of `env` that hold no secret. */
export interface OperatorPolicy {
  mode: 'operator';
  env: NodeJS.ProcessEnv;
}

/** What the policy's settings open and close, for commands and patches alike. */
interface WriteAccess {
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
  const writable = realPaths([policy.workspace, policy.home, policy.tmp, ...writableRoots]);
  const hidden = realPaths(hiddenPathsOf(policy));
  // A link that a command could have planted must not decide where the next command writes.
  const roots = realPaths(writableRoots.filter((root) => !crossesLinkIn(writable, root)));
  const isRedundant = (root: string) =>
    isWithin(policy.workspace, root) || roots.some((other) => other !== root && isWithin(other, root));
  return roots.filter((root) => !hidden.includes(root) && !isRedundant(root));
}

const CREDENTIALS_IN_HOME = `
  .ssh .gnupg .password-store .local/share/keyrings .netrc .git-credentials .git-credential-cache
  .aws .azure .oci .kube .docker .vault-token .terraform.d/credentials.tfrc.json .terraformrc .pgpass .my.cnf
  .npmrc .yarnrc .yarnrc.yml .pypirc .gem/credentials .m2/settings.xml .gradle/gradle.properties
  .cargo/credentials .cargo/credentials.toml .cache/huggingface/token
  .codex .claude .claude.json .bash_history .zsh_history`;
const CREDENTIALS_IN_CONFIG = 'gh glab-cli hub gcloud git/credentials containers/auth.json rclone sops op temporalio';
const CREDENTIALS_IN_SYSTEM =
  '/run/secrets /var/run/secrets /run/credentials /etc/shadow /etc/gshadow /etc/ssl/private';

/** Variables that move such a file or folder somewhere else. */
const CREDENTIAL_VARIABLES = `
  KUBECONFIG DOCKER_CONFIG GNUPGHOME GH_CONFIG_DIR NETRC NPM_CONFIG_USERCONFIG PGPASSFILE CREDENTIALS_DIRECTORY
  AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE GOOGLE_APPLICATION_CREDENTIALS CLOUDSDK_CONFIG
  AWS_CONFIG_FILE AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE`;

const words = (list: string) => list.trim().split(/\s+/);

/** Where the worker's user may keep credentials, other workers' homes included. Most of these paths do not exist. */
function credentialPaths(): string[] {
  const { XDG_CONFIG_HOME, CARGO_HOME } = process.env;
  const home = realHome();
  const under = (folder: string | undefined, list: string) =>
    folder ? words(list).map((name) => join(folder, name)) : [];
  return [
    ...under(home, CREDENTIALS_IN_HOME),
    ...under(join(home, '.config'), CREDENTIALS_IN_CONFIG),
    ...under(XDG_CONFIG_HOME, CREDENTIALS_IN_CONFIG),
    ...under(CARGO_HOME, 'credentials credentials.toml'),
    ...words(CREDENTIALS_IN_SYSTEM),
    ...knownHomes(),
    ...words(CREDENTIAL_VARIABLES).flatMap((name) => process.env[name]?.split(':').filter(Boolean) ?? []),
  ].map((path) => resolve(path));
}

/** All that a command must not read. Links are not resolved. */
export const hiddenPathsOf = (policy: Pick<SandboxPolicy, 'hiddenPaths'>): string[] => [
  ...policy.hiddenPaths,
  ...credentialPaths(),
];
