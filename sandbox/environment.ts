import { existsSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import type { Secrets } from '../protocol/secrets.ts';
import { withGitSettings } from './git-settings.ts';
import { isWithin, lineage, realHome, realPath } from './paths.ts';
import { writableRootsOf, type SandboxPolicy } from './policy.ts';
import { proxyVariables } from './proxy-socket.ts';

const INHERITED = ['PATH', 'USER', 'LOGNAME', 'SHELL', 'TZ', 'LANG', 'LANGUAGE', 'LC_ALL', 'LC_CTYPE', 'LC_COLLATE'];
const CA_VARIABLES =
  'SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO'.split(' ');
/** Of use only to a command that has the host's files and network. */
const INHERITED_UNSANDBOXED = [
  ...['HTTP_PROXY', 'HTTPS_PROXY', 'NO_PROXY'].flatMap((name) => [name, name.toLowerCase()]),
  ...CA_VARIABLES,
  'TMPDIR',
];

const defaults = { PATH: '/usr/local/bin:/usr/bin:/bin', LANG: 'C.UTF-8' };

/** Nobody is there to page, edit or answer. */
const unattended = {
  TERM: 'dumb',
  NO_COLOR: '1',
  PAGER: 'cat',
  GIT_PAGER: 'cat',
  GH_PAGER: 'cat',
  EDITOR: 'false',
  VISUAL: 'false',
  // Accepts the message that git proposes, so that `rebase --continue` and `merge` finish.
  GIT_EDITOR: 'true',
  GIT_TERMINAL_PROMPT: '0',
  GCM_INTERACTIVE: 'never',
  GH_PROMPT_DISABLED: '1',
  SSH_ASKPASS_REQUIRE: 'never',
  DEBIAN_FRONTEND: 'noninteractive',
  PIP_NO_INPUT: '1',
  npm_config_update_notifier: 'false',
};

/** A command's variables: an allow-list, so that a key stays out whatever its name. */
export function commandEnvironment(policy: SandboxPolicy, secrets: Secrets): Record<string, string> {
  const unsandboxed = policy.mode === 'danger-full-access' ? INHERITED_UNSANDBOXED : [];
  const proxied = policy.mode === 'danger-full-access' ? [] : (policy.allowHosts ?? []);
  const env = {
    ...defaults,
    HOME: realHome(),
    ...inherit(INHERITED),
    // A proxy's URL may hold a password.
    ...inherit(unsandboxed, (value) => !value.includes('@')),
    ...usableToolchainVariables(policy),
    ...(proxied.length > 0 && inherit(CA_VARIABLES)),
    ...unattended,
    ...inherit(policy.passEnv, (value) => secrets.redact(value) === value),
    ...policy.env,
    ...(proxied.length > 0 && proxyVariables(proxied)),
  };
  return withGitSettings(env, policy);
}

export const withoutSecrets = (env: NodeJS.ProcessEnv, secrets: Secrets): Record<string, string> =>
  pick(env, Object.keys(env), (value) => secrets.redact(value) === value);

/** A download cache is left unnamed where its tool is to use the one in the private HOME. */
function usableToolchainVariables(policy: SandboxPolicy): Record<string, string> {
  const isPrivate = (name: DownloadCache, path: string) => {
    if (policy.mode === 'danger-full-access') return policy.env?.HOME === policy.home;
    // The real one cannot take downloads, and lacks those that setup or an approved command has made.
    const hasDownloads = (policy.allowHosts ?? []).length > 0 || existsSync(join(policy.home, TOOLCHAIN_HOMES[name]));
    return hasDownloads && !writableRootsOf(policy).some((root) => isWithin(root, realPath(path) ?? path));
  };
  return Object.fromEntries(
    Object.entries(toolchainVariables()).filter(([name, path]) => !(isDownloadCache(name) && isPrivate(name, path))),
  );
}

const inherit = (names: string[], isSafe = (_value: string) => true) => pick(process.env, names, isSafe);

function pick(env: NodeJS.ProcessEnv, names: string[], isSafe: (value: string) => boolean): Record<string, string> {
  return Object.fromEntries(
    names.flatMap((name) => {
      const value = env[name];
      return value !== undefined && isSafe(value) ? [[name, value]] : [];
    }),
  );
}

/** Version managers look for their files under HOME unless a variable says otherwise. */
const TOOLCHAIN_HOMES = {
  RUSTUP_HOME: '.rustup',
  CARGO_HOME: '.cargo',
  PYENV_ROOT: '.pyenv',
  RBENV_ROOT: '.rbenv',
  NODENV_ROOT: '.nodenv',
  NVM_DIR: '.nvm',
  VOLTA_HOME: '.volta',
  ASDF_DATA_DIR: '.asdf',
  MISE_DATA_DIR: '.local/share/mise',
  MISE_CONFIG_DIR: '.config/mise',
  SDKMAN_DIR: '.sdkman',
  COREPACK_HOME: '.cache/node/corepack',
  GOMODCACHE: 'go/pkg/mod',
};

/** Where a package manager keeps what it downloads. The real ones are read-only in the sandbox. */
const DOWNLOAD_CACHES = ['CARGO_HOME', 'GOMODCACHE', 'COREPACK_HOME'] as const;
type DownloadCache = (typeof DOWNLOAD_CACHES)[number];
const isDownloadCache = (name: string): name is DownloadCache => DOWNLOAD_CACHES.some((cache) => cache === name);

/** The variables that lead toolchains to their real files, whatever HOME is. */
function toolchainVariables(): Record<string, string> {
  const roots = Object.entries(TOOLCHAIN_HOMES).map(
    ([name, root]) => [name, process.env[name] || join(realHome(), root)] as const,
  );
  return Object.fromEntries(roots.filter(([, path]) => existsSync(path)));
}

interface Toolchains {
  /** PATH, the toolchain and the CA variables without symbolic links, which may lie where the sandbox cannot see them. */
  env: Record<string, string>;
  /** What must be readable for those to work. */
  folders: string[];
}

export function findToolchains(env: Record<string, string>, writable: string[]): Toolchains {
  const folders: string[] = [];
  const locate = (path: string) => {
    const real = isAbsolute(path) ? realPath(path) : undefined;
    // A link that a command could have planted must not decide what the next command sees.
    if (real === undefined || (real !== path && passesThrough(resolve(path), writable))) return path;
    folders.push(real);
    // Programs keep their libraries beside their own folder.
    if (['bin', 'sbin', 'shims', '.bin'].includes(basename(real))) folders.push(dirname(real));
    return real;
  };
  const located = ['PATH', ...Object.keys(TOOLCHAIN_HOMES), ...CA_VARIABLES].flatMap((name) => {
    const value = env[name];
    return value === undefined ? [] : [[name, value.split(':').map(locate).join(':')] as const];
  });
  return { env: Object.fromEntries(located), folders };
}

const passesThrough = (path: string, folders: string[]) =>
  lineage(path).some((step) => folders.some((folder) => isWithin(folder, realPath(step) ?? step)));
