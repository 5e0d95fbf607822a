import type { Secrets } from '../protocol/secrets.ts';
import { proxyVariables } from './doorway.ts';
import { isWithin, realHome, realPath } from './host-paths.ts';
import type { SandboxPolicy } from './policy.ts';
import { CA_VARIABLES, DOWNLOAD_CACHES, toolchainVariables } from './toolchains.ts';
import { writableRootsOf } from './write-access.ts';

const INHERITED = ['PATH', 'USER', 'LOGNAME', 'SHELL', 'TZ', 'LANG', 'LANGUAGE', 'LC_ALL', 'LC_CTYPE', 'LC_COLLATE'];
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
  return {
    ...defaults,
    HOME: realHome(),
    ...inherit(INHERITED),
    // A proxy's URL may hold a password.
    ...inherit(unsandboxed, (value) => !value.includes('@')),
    ...(proxied.length > 0 ? downloadVariables(policy) : toolchainVariables()),
    ...unattended,
    ...inherit(policy.passEnv, (value) => secrets.redact(value) === value),
    ...(proxied.length > 0 && proxyVariables(proxied)),
  };
}

/** A cache that cannot be written is left unnamed, so that its tool makes one in the private HOME. */
function downloadVariables(policy: SandboxPolicy): Record<string, string> {
  const roots = writableRootsOf(policy);
  const usable = Object.entries(toolchainVariables()).filter(
    ([name, path]) => !DOWNLOAD_CACHES.includes(name) || roots.some((root) => isWithin(root, realPath(path) ?? path)),
  );
  return { ...Object.fromEntries(usable), ...inherit(CA_VARIABLES) };
}

function inherit(names: string[], isSafe = (_value: string) => true): Record<string, string> {
  return Object.fromEntries(
    names.flatMap((name) => {
      const value = process.env[name];
      return value !== undefined && isSafe(value) ? [[name, value]] : [];
    }),
  );
}
