import { describeError, failure } from '../../protocol/errors.ts';
import type { Secrets } from '../../protocol/secrets.ts';
import { runGroup } from '../commands/process-group.ts';

export interface CredentialOptions {
  credentialCommand?: string;
  configFolder: string;
  env: NodeJS.ProcessEnv;
  secrets: Secrets;
}

export interface Credentials {
  username: string;
  password: string;
}

const LIMIT_MS = 30_000;
/** GitHub wants this name for an app's token. Most other servers take any. */
const TOKEN_USER = 'x-access-token';

const commandFailed = (what: string) =>
  failure('WorkspaceUnavailable', `[git] credential_command ${what}. Run it by hand on the worker to see why.`);

function parse(output: string): Credentials | undefined {
  const lines = output.trim().split(/\r?\n/);
  const field = (name: string) => lines.find((line) => line.startsWith(`${name}=`))?.slice(name.length + 1);
  const username = field('username');
  const password = field('password') ?? (lines.length === 1 && username === undefined ? lines[0] : undefined);
  if (!password || /\p{Cc}/u.test(`${username}${password}`)) return undefined;
  return { username: username || TOKEN_USER, password };
}

/** What the command printed is never quoted: a failed one may have printed a token that nobody can recognise. */
export async function credentialsFor(
  url: string,
  { credentialCommand, configFolder, env, secrets }: CredentialOptions,
  signal: AbortSignal,
): Promise<Credentials | undefined> {
  if (!credentialCommand || !/^https?:/.test(url)) return undefined;
  const options = { cwd: configFolder, env: { ...env, PAWL_REPO_URL: url }, signal, limitMs: LIMIT_MS };
  const result = await runGroup(['/bin/sh', '-c', credentialCommand], options).catch((error: unknown) => {
    signal.throwIfAborted();
    throw commandFailed(`could not start in ${configFolder} (${describeError(error)})`);
  });
  if (result.timedOut) throw commandFailed(`did not finish in ${LIMIT_MS / 1000} s`);
  if (!result.ok) throw commandFailed(result.exitCode ? `exited with ${result.exitCode}` : 'was killed');
  const credentials = parse(result.stdout);
  if (!credentials) throw commandFailed('printed neither one token nor username= and password= lines');
  secrets.add(credentials.password);
  secrets.add(Buffer.from(`${credentials.username}:${credentials.password}`).toString('base64'));
  return credentials;
}
