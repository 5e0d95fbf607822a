import path from 'node:path';
import { Providers } from '../activities/sampling/providers.ts';
import { Sandbox } from '../activities/sandbox/sandbox.ts';
import { configSchema, type Config, type ConfigInput } from '../protocol/config.ts';
import { TurnFailure, UsageError } from '../protocol/errors.ts';
import type { TurnOptions } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import { loadConfig } from './config.ts';
import { findProgram, type FindOptions } from './programs.ts';

/** What a worker is made from. Cheap to build, and it starts nothing. */
export interface Setup {
  env: NodeJS.ProcessEnv;
  config: Config;
  configFile: string | undefined;
  configFolder: string;
  providers: Providers;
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
  const providers = new Providers(config, env, secrets, configFolder);
  for (const name of ['TEMPORAL_API_KEY', 'PGPASSWORD', 'PAWL_API_TOKEN']) secrets.add(env[name]);
  return {
    env,
    config,
    configFile,
    configFolder,
    providers,
    sandbox: new Sandbox(() => findProgram('bwrap', options)),
  };
}

/** Refuses, before anything starts, a turn that this set-up could not run. */
export async function checkSetup({ providers, sandbox }: Setup, options: TurnOptions): Promise<void> {
  try {
    await providers.credentials.of(providers.choose(options).provider);
    await sandbox.probe(options.sandbox ?? 'workspace-write');
  } catch (error) {
    throw error instanceof TurnFailure ? new UsageError(error.message) : error;
  }
}
