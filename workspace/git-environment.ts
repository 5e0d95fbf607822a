export interface GitCredentials {
  username: string;
  password: string;
}

type Setting = [key: string, value: string];

/** Of git's variables only those for reaching a server are kept. The others redirect its files, or trace secrets. */
const KEPT = /^(?!GIT_)|^GIT_(SSH|SSL_|PROXY_|HTTP_|EXEC_PATH$|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY_|VALUE_))/;

/**
 * Uses the shell's own printf, so the password is on no command line. git-lfs would send a refused password for ever, so
 * for it the refusal is noted in a file, and the helper then has nothing to give.
 */
const CREDENTIAL_HELPER = `!f() { case "$1" in erase) test -z "$PAWL_REFUSED" || : > "$PAWL_REFUSED";; get) test -e "$PAWL_REFUSED" || printf 'username=%s\\npassword=%s\\n' "$PAWL_FETCH_USERNAME" "$PAWL_FETCH_PASSWORD";; esac; }; f`;

const COMMON: Setting[] = [
  ['core.hooksPath', '/dev/null'],
  ['maintenance.auto', 'false'],
  ['gc.autoDetach', 'false'],
  // Keeps what arrives as a pack, which also reports progress for as long as bytes come.
  ['fetch.unpackLimit', '1'],
];

/** A relative entry of PATH would find a `git` in the workspace. */
export const absoluteFolders = (PATH: string | undefined): string | undefined =>
  PATH?.split(':')
    .filter((folder) => folder.startsWith('/'))
    .join(':');

function withSettings(env: NodeJS.ProcessEnv, settings: Setting[]): NodeJS.ProcessEnv {
  const first = Number(env.GIT_CONFIG_COUNT) || 0;
  const variables = settings.flatMap(([key, value], index): Setting[] => [
    [`GIT_CONFIG_KEY_${first + index}`, key],
    [`GIT_CONFIG_VALUE_${first + index}`, value],
  ]);
  return {
    ...env,
    ...Object.fromEntries(variables),
    GIT_CONFIG_COUNT: String(first + settings.length),
    PATH: absoluteFolders(env.PATH ?? process.env.PATH),
    LC_ALL: 'C',
  };
}

/** For work on this host's disk: nothing of the operator's, so that every host makes the same files. */
export const isolatedEnvironment = ({ PATH }: NodeJS.ProcessEnv): NodeJS.ProcessEnv =>
  withSettings(
    {
      PATH,
      GIT_CONFIG_NOSYSTEM: '1',
      GIT_CONFIG_GLOBAL: '/dev/null',
      GIT_ATTR_NOSYSTEM: '1',
      GIT_ALLOW_PROTOCOL: 'file',
    },
    COMMON,
  );

const credentialSettings = (url: string): Setting[] => [
  // Drops the operator's helpers, which git would ask to store the password.
  ['credential.helper', ''],
  [`credential.${url.split('/', 3).join('/')}.helper`, CREDENTIAL_HELPER],
  // Once git has a password, its connection may keep it for the server that a redirect names.
  ['http.followRedirects', 'false'],
  [`http.${url}.followRedirects`, 'false'],
];

/** For talking to the server: the operator's agent, proxies, CAs and settings, but no prompts. */
export function fetchEnvironment(env: NodeJS.ProcessEnv, url: string, credentials?: GitCredentials): NodeJS.ProcessEnv {
  return withSettings(
    {
      ...Object.fromEntries(Object.entries(env).filter(([name]) => KEPT.test(name))),
      GIT_ALLOW_PROTOCOL: 'https:http:ssh:git:file',
      GIT_TERMINAL_PROMPT: '0',
      GIT_ASKPASS: '',
      SSH_ASKPASS_REQUIRE: 'never',
      GCM_INTERACTIVE: 'never',
      GIT_TRACE2: '0',
      GIT_TRACE2_EVENT: '0',
      GIT_TRACE2_PERF: '0',
      PAWL_FETCH_USERNAME: credentials?.username,
      PAWL_FETCH_PASSWORD: credentials?.password,
    },
    [...COMMON, ...(credentials ? credentialSettings(url) : [])],
  );
}
