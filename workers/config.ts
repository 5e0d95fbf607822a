import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { parse, TomlError } from 'smol-toml';
import { Forges } from '../forge/index.ts';
import { isTransient, modelSettings, Providers } from '../model/index.ts';
import { configSchema, type Config, type ConfigInput } from '../protocol/config.ts';
import { describeError, errorCodeOf, TurnFailure, UsageError } from '../protocol/errors.ts';
import type { TurnOptions } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import { runCredentialCommand, Sandbox } from '../sandbox/index.ts';
import { Environments } from '../workspace/index.ts';
import { configFileOf } from './config-file.ts';
import { readReceivers, type Receivers } from './outbox/index.ts';
import { findProgram, type FindOptions } from './programs.ts';

const MAX_FILE_BYTES = 1024 * 1024;

interface LoadedConfig {
  config: Config;
  /** Undefined where there is no file and the defaults apply. */
  file: string | undefined;
}

/** Only a file that was named has to exist. */
export async function loadConfig(env: NodeJS.ProcessEnv, named = env.PAWL_CONFIG): Promise<LoadedConfig> {
  const file = configFileOf(env, named);
  let bytes: Buffer;
  try {
    bytes = await readFile(file);
    if (bytes.length > MAX_FILE_BYTES) throw new Error('it is over 1 MiB');
  } catch (error) {
    const isMissing = errorCodeOf(error) === 'ENOENT';
    if (isMissing && !named) return { config: configSchema.parse({}), file: undefined };
    throw new UsageError(
      `Cannot read the configuration ${file}: ${isMissing ? 'there is no such file' : describeError(error)}`,
    );
  }
  return { config: parseOrRefuse(configSchema, parseToml(bytes, file), `configuration in ${file}`), file };
}

function parseToml(bytes: Buffer, file: string): unknown {
  try {
    return parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes).replaceAll('\r\n', '\n'));
  } catch (error) {
    if (!(error instanceof TomlError)) throw new UsageError(`Cannot read the configuration ${file}: save it as UTF-8.`);
    // The rest of the message quotes the file, which may hold a key.
    throw new UsageError(`${file}, line ${error.line}, column ${error.column}: ${error.message.split('\n')[0]}`);
  }
}

/** What a worker is made from. Cheap to build, and it starts nothing. */
export interface Setup {
  env: NodeJS.ProcessEnv;
  config: Config;
  configFile: string | undefined;
  configFolder: string;
  providers: Providers;
  forges: Forges;
  receivers: Receivers;
  sandbox: Sandbox;
}

export interface SetupOptions extends FindOptions {
  env: NodeJS.ProcessEnv;
  /** The path of a configuration file, or what one would hold. */
  config?: string | ConfigInput;
  /** Changes the configuration once it is read. */
  amend?: (config: Config) => Config;
  /** Gets the keys that the configuration names. */
  secrets: Secrets;
}

export async function loadSetup(options: SetupOptions): Promise<Setup> {
  const { env, secrets } = options;
  const { config: read, file: configFile } =
    typeof options.config === 'object'
      ? { config: parseOrRefuse(configSchema, options.config, 'configuration'), file: undefined }
      : await loadConfig(env, options.config);
  const config = options.amend?.(read) ?? read;
  const configFolder = configFile ? path.dirname(configFile) : process.cwd();
  const runKeyCommand = (command: string) => runCredentialCommand(command, { cwd: configFolder, env });
  const providers = new Providers(config, env, secrets, runKeyCommand);
  const forges = new Forges(config.forges, env, secrets, (command, url, signal) =>
    runCredentialCommand(command, { cwd: configFolder, env: { ...env, PAWL_REPO_URL: url }, signal }),
  );
  for (const name of ['TEMPORAL_API_KEY', 'PGPASSWORD', 'PAWL_API_TOKEN']) secrets.add(env[name]);
  for (const value of new Environments(config, env).secrets()) secrets.add(value);
  return {
    env,
    config,
    configFile,
    configFolder,
    providers,
    forges,
    receivers: readReceivers(config.webhooks, env, secrets),
    sandbox: new Sandbox(secrets, () => findProgram('bwrap', options)),
  };
}

/** Refuses, before anything starts, a turn that this set-up could not run. */
export async function checkSetup({ config, providers, sandbox }: Setup, options: TurnOptions): Promise<void> {
  try {
    const provider = providers.get(modelSettings(providers, config, options).provider);
    await providers.credentials.of(provider).catch((error: unknown) => {
      // The turn has a budget of retries for that.
      if (!isTransient(error)) throw error;
    });
    await sandbox.probe(options.sandbox ?? 'workspace-write');
  } catch (error) {
    throw error instanceof TurnFailure ? new UsageError(error.message) : error;
  }
}
