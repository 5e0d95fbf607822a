import { rm } from 'node:fs/promises';
import { failure, type TurnFailure } from '../protocol/errors.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { runCredentialCommand, runProgram, type ProgramResult } from '../sandbox/index.ts';
import { fetchEnvironment, type GitCredentials } from './git-environment.ts';

export interface RemoteOptions {
  credentialCommand?: string;
  /** For the repositories of a forge. These come first. */
  forgeCredentials?: (url: string, signal: AbortSignal) => Promise<GitCredentials> | undefined;
  configFolder: string;
  env: NodeJS.ProcessEnv;
  secrets: Secrets;
  /** How long a fetch may make no progress. Default: 2 minutes. */
  stallMs?: number;
}

export interface Listing {
  /** Object ids by full name. */
  refs: Map<string, string>;
  defaultBranch: string | undefined;
}

const STALL_MS = 120_000;
const CHECK_ACCESS =
  "Check the URL, and the rights that the forge's token, [git] credential_command or the ssh key gives the worker.";
const TRY_AGAIN = 'Check that the worker can reach the git server, and try again.';

/**
 * Serves a local repository whoever owns it. `upload-pack` takes no program from a repository's own configuration, except
 * to fetch what a partial clone lacks, and that is switched off.
 */
const LOCAL_UPLOAD_PACK =
  "GIT_NO_LAZY_FETCH=1 GIT_ALLOW_PROTOCOL=none git -c 'safe.directory=*' -c core.fsmonitor= upload-pack";

/** A local repository may be one that a model wrote, so none of its programs run. */
const LOCAL_RECEIVE_PACK = `GIT_NO_LAZY_FETCH=1 GIT_ALLOW_PROTOCOL=none git ${[
  "'safe.directory=*'",
  'core.fsmonitor=',
  'core.hooksPath=/dev/null',
  'core.alternateRefsCommand=true',
  'receive.denyCurrentBranch=refuse',
  'receive.autogc=false',
]
  .map((setting) => `-c ${setting}`)
  .join(' ')} receive-pack`;

/** Git exits with 128 for all of these, so its words decide. The first match wins. */
const DIAGNOSES: [RegExp, 'WorkspaceInvalid' | 'WorkspaceUnavailable', string][] = [
  [/(returned error:|HTTP) (5\d\d|408|429)/, 'WorkspaceUnavailable', TRY_AGAIN],
  [/returned error: 3\d\d/, 'WorkspaceInvalid', 'Credentials follow no redirect: use the URL that it leads to.'],
  [/Host key verification failed/, 'WorkspaceInvalid', "Add the server's key to the worker's known_hosts."],
  [/not our ref|unadvertised object/, 'WorkspaceInvalid', 'Check that the commit was pushed and still exists.'],
  [
    /returned error: 4\d\d|Authentication failed|could not read (Username|Password)|Permission denied( \(|, please)|Permission to .* denied|access denied|repository.* not (found|exported)|could not be found|not appear to be a git repository|is this a git repository|dubious ownership/i,
    'WorkspaceInvalid',
    CHECK_ACCESS,
  ],
  [
    /unable to (access|connect|look up)|RPC failed|^ssh: |Connection (reset|closed)/m,
    'WorkspaceUnavailable',
    TRY_AGAIN,
  ],
];

/** One repository's server, with the credentials for one fetch. */
export class Remote {
  readonly #url: string;
  readonly #options: RemoteOptions;
  readonly #env: NodeJS.ProcessEnv;
  readonly #signal: AbortSignal;
  readonly #password: string | undefined;

  static async open(url: string, options: RemoteOptions, signal: AbortSignal): Promise<Remote> {
    const credentials = await credentialsFor(url, options, signal);
    return new Remote(url, options, fetchEnvironment(options.env, url, credentials), signal);
  }

  private constructor(url: string, options: RemoteOptions, env: NodeJS.ProcessEnv, signal: AbortSignal) {
    this.#url = url;
    this.#options = options;
    this.#env = env;
    this.#signal = signal;
    this.#password = env.PAWL_FETCH_PASSWORD;
  }

  /** HEAD, and the refs that end in one of `names`. */
  async list(names: string[]): Promise<Listing> {
    const result = await this.#git('/dev/null', [
      'ls-remote',
      '--symref',
      ...this.#serving(),
      '--',
      this.#url,
      'HEAD',
      ...names,
    ]);
    if (!result.ok) throw this.#diagnose(result) ?? this.#failure('WorkspaceUnavailable', result, TRY_AGAIN);
    const entries = [...result.stdout.matchAll(/^([\da-f]+)\t(.+)$/gm)];
    return {
      refs: new Map(entries.map(([, id = '', name = '']) => [name, id])),
      defaultBranch: /^ref: refs\/heads\/(.+)\tHEAD$/m.exec(result.stdout)?.[1],
    };
  }

  /** Throws a `TurnFailure` if the server is to blame, and a plain error if the cache may be. */
  async fetch(gitDir: string, refspecs: string[]): Promise<void> {
    const flags = ['--progress', '--prune', '--no-tags', '--update-shallow', '--no-recurse-submodules'];
    const result = await this.#git(gitDir, ['fetch', ...flags, ...this.#serving(), '--', this.#url, ...refspecs]);
    if (!result.ok) throw this.#diagnose(result) ?? new Error(this.#quote(result));
  }

  /** Fetches the LFS objects of a fresh checkout into `storage`. Returns why it could not get them all, if so. */
  async fetchLfs(folder: string, endpoint: string, storage: string): Promise<string | undefined> {
    // These outrank `.lfsconfig`. Progress is what tells a slow download from a stalled one.
    const settings = [
      `url=${endpoint}`,
      `storage=${storage}`,
      'forceprogress=true',
      'fetchrecentalways=false',
      'transfer.maxretries=3',
    ];
    const args = [...settings.flatMap((setting) => ['-c', `lfs.${setting}`]), 'lfs', 'fetch', 'origin', 'HEAD'];
    const result = await this.#lfs(`${folder}/.git`, args, folder);
    if (result.timedOut) return `The fetch from ${endpoint} stalled.`;
    return result.ok ? undefined : `Cannot fetch from ${endpoint}. git-lfs said: ${this.#quote(result)}`;
  }

  async headOf(branch: string): Promise<string | undefined> {
    return (await this.list([`refs/heads/${branch}`])).refs.get(`refs/heads/${branch}`);
  }

  /** Moves `branch` from `expected`, or from nowhere, to `commit`. */
  async push(gitDir: string, commit: string, branch: string, expected = ''): Promise<void> {
    const ref = `refs/heads/${branch}`;
    const flags = ['--progress', '--no-verify', '--no-follow-tags', '--no-signed', '--recurse-submodules=no'];
    if (this.#url.startsWith('file:')) flags.push(`--receive-pack=${LOCAL_RECEIVE_PACK}`);
    const lease = `--force-with-lease=${ref}:${expected}`;
    const result = await this.#git(gitDir, ['push', ...flags, lease, '--', this.#url, `${commit}:${ref}`]);
    if (result.ok) return;
    // A push whose answer was lost looks like one that was refused.
    const head = (await this.headOf(branch)) ?? '';
    if (head === commit) return;
    const isRefused =
      /\[remote rejected]/.test(result.stderr) || this.#diagnose(result)?.error.kind === 'WorkspaceInvalid';
    const cannot = `Cannot push to ${branch} of ${this.#url}.`;
    throw isRefused && head === expected
      ? failure(
          'DeliveryRefused',
          `${cannot} Check the worker's right to push, and the rules for branches. Git said: ${this.#quote(result)}`,
        )
      : failure('ForgeUnavailable', `${cannot} ${TRY_AGAIN} Git said: ${this.#quote(result)}`);
  }

  /** Uploads LFS objects of `gitDir` to the repository's own server. */
  async pushLfs(gitDir: string, endpoint: string, oids: string[]): Promise<void> {
    const settings = [
      `lfs.url=${endpoint}`,
      `lfs.pushurl=${endpoint}`,
      'lfs.forceprogress=true',
      'lfs.locksverify=false',
    ];
    const args = [...settings, `lfs.storage=${gitDir}/lfs`, `remote.origin.url=${this.#url}`].flatMap((each) => [
      '-c',
      each,
    ]);
    const result = await this.#lfs(gitDir, [...args, 'lfs', 'push', '--object-id', 'origin', ...oids], gitDir);
    if (result.ok) return;
    const isRefused = /Authorization error|Authentication|credentials|could not read|not found|quota|\b40[134]\b/i.test(
      result.stderr,
    );
    throw failure(
      isRefused ? 'DeliveryRefused' : 'ForgeUnavailable',
      `Cannot upload LFS files to ${endpoint}. git-lfs said: ${this.#quote(result)}`,
    );
  }

  #serving(): string[] {
    return this.#url.startsWith('file:') ? [`--upload-pack=${LOCAL_UPLOAD_PACK}`] : [];
  }

  #lfs(gitDir: string, args: string[], cwd: string): Promise<ProgramResult> {
    const PAWL_REFUSED = `${gitDir}/pawl-password-refused`;
    return this.#git(gitDir, args, cwd, { PAWL_REFUSED }).finally(() => rm(PAWL_REFUSED, { force: true }));
  }

  #git(gitDir: string, args: string[], cwd = '/', more: NodeJS.ProcessEnv = {}): Promise<ProgramResult> {
    const env = { ...this.#env, ...more, GIT_DIR: gitDir };
    const silenceMs = this.#options.stallMs ?? STALL_MS;
    return runProgram(['git', ...args], { cwd, env, signal: this.#signal, silenceMs });
  }

  #diagnose(result: ProgramResult): TurnFailure | undefined {
    if (result.timedOut) return failure('WorkspaceUnavailable', `The fetch of ${this.#url} stalled. ${TRY_AGAIN}`);
    const [, kind, advice = ''] = DIAGNOSES.find(([words]) => words.test(result.stderr)) ?? [];
    return kind && this.#failure(kind, result, advice);
  }

  #failure(kind: 'WorkspaceInvalid' | 'WorkspaceUnavailable', result: ProgramResult, advice: string): TurnFailure {
    return failure(kind, `Cannot fetch ${this.#url}. ${advice} Git said: ${this.#quote(result)}`);
  }

  /** Git's last words, without progress. A server may echo the password, which may be too short for `secrets`. */
  #quote({ stderr }: ProgramResult): string {
    const redacted = this.#options.secrets.redact(stderr);
    const text = this.#password ? redacted.replaceAll(this.#password, '[redacted]') : redacted;
    const lines = text.split(/[\r\n]+/).filter((line) => line.trim() && !/\d+% \(|^ [*+=-] /.test(line));
    return lines
      .slice(-6)
      .join(' ')
      .replace(/\p{Cc}/gu, ' ');
  }
}

async function credentialsFor(
  url: string,
  { credentialCommand, forgeCredentials, configFolder, env, secrets }: RemoteOptions,
  signal: AbortSignal,
): Promise<GitCredentials | undefined> {
  if (!/^https?:/.test(url)) return undefined;
  const ofForge = forgeCredentials?.(url, signal);
  if (ofForge || !credentialCommand) return ofForge;
  const options = { cwd: configFolder, env: { ...env, PAWL_REPO_URL: url }, signal };
  const { stdout, problem } = await runCredentialCommand(credentialCommand, options);
  if (problem) throw commandFailed(problem);
  const credentials = parseCredentials(stdout);
  if (!credentials) throw commandFailed('printed neither one token nor username= and password= lines');
  secrets.add(credentials.password);
  secrets.add(Buffer.from(`${credentials.username}:${credentials.password}`).toString('base64'));
  return credentials;
}

/** GitHub wants this name for an app's token. Most other servers take any. */
const TOKEN_USER = 'x-access-token';

const commandFailed = (what: string) =>
  failure('WorkspaceUnavailable', `[git] credential_command ${what}. Run it by hand on the worker to see why.`);

function parseCredentials(output: string): GitCredentials | undefined {
  const lines = output.trim().split(/\r?\n/);
  const field = (name: string) => lines.find((line) => line.startsWith(`${name}=`))?.slice(name.length + 1);
  const username = field('username');
  const password = field('password') ?? (lines.length === 1 && username === undefined ? lines[0] : undefined);
  if (!password || /\p{Cc}/u.test(`${username}${password}`)) return undefined;
  return { username: username || TOKEN_USER, password };
}
