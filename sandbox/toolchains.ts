import { existsSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { isWithin, lineage, realHome, realPath } from './host-paths.ts';

/** Version managers look for their files under HOME unless a variable says otherwise. */
const defaultRoots = {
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
export const DOWNLOAD_CACHES = ['CARGO_HOME', 'GOMODCACHE'];

export const CA_VARIABLES =
  'SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO'.split(' ');

/** The variables that lead toolchains to their real files, whatever HOME is. */
export function toolchainVariables(): Record<string, string> {
  const roots = Object.entries(defaultRoots).map(
    ([name, root]) => [name, process.env[name] || join(realHome(), root)] as const,
  );
  return Object.fromEntries(roots.filter(([, path]) => existsSync(path)));
}

export interface Toolchains {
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
  const located = ['PATH', ...Object.keys(defaultRoots), ...CA_VARIABLES].flatMap((name) => {
    const value = env[name];
    return value === undefined ? [] : [[name, value.split(':').map(locate).join(':')] as const];
  });
  return { env: Object.fromEntries(located), folders };
}

const passesThrough = (path: string, folders: string[]) =>
  lineage(path).some((step) => folders.some((folder) => isWithin(folder, realPath(step) ?? step)));
