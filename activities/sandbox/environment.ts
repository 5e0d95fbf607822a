import type { Secrets } from '../../protocol/secrets.ts';
import { realHome } from './host-paths.ts';
import type { SandboxPolicy } from './policy.ts';
import { toolchainVariables } from './toolchains.ts';

const INHERITED = ['PATH', 'USER', 'LOGNAME', 'SHELL', 'TZ', 'LANG', 'LANGUAGE', 'LC_ALL', 'LC_CTYPE', 'LC_COLLATE'];
/** Of use only to a command that has the host's files and network. */
const INHERITED_UNSANDBOXED = [
  ...['HTTP_PROXY', 'HTTPS_PROXY', 'NO_PROXY'].flatMap((name) => [name, name.toLowerCase()]),
  'SSL_CERT_FILE',
  'SSL_CERT_DIR',
  'NODE_EXTRA_CA_CERTS',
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
  return {
    ...defaults,
    HOME: realHome(),
    ...inherit(INHERITED),
    // A proxy's URL may hold a password.
    ...inherit(unsandboxed, (value) => !value.includes('@')),
    ...toolchainVariables(),
    ...unattended,
    ...inherit(policy.passEnv, (value) => secrets.redact(value) === value),
  };
}

function inherit(names: string[], isSafe = (_value: string) => true): Record<string, string> {
  return Object.fromEntries(
    names.flatMap((name) => {
      const value = process.env[name];
      return value !== undefined && isSafe(value) ? [[name, value]] : [];
    }),
  );
}
