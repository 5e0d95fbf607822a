import { Providers } from '../activities/sampling/providers.ts';
import { Sandbox } from '../activities/sandbox/sandbox.ts';
import type { Config } from '../protocol/config.ts';
import { TurnFailure, UsageError } from '../protocol/errors.ts';
import type { TurnOptions } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { loadConfig } from './config.ts';
import { findProgram, type FindOptions } from './programs.ts';

/** What a worker is made from. Cheap to build, and it starts nothing. */
export interface Setup {
  env: NodeJS.ProcessEnv;
  config: Config;
  configFile: string | undefined;
  providers: Providers;
  sandbox: Sandbox;
}

export interface SetupOptions extends FindOptions {
  env: NodeJS.ProcessEnv;
  configFile?: string;
  /** Gets the keys that the configuration names. */
  secrets: Secrets;
}

export async function loadSetup(options: SetupOptions): Promise<Setup> {
  const { env, secrets } = options;
  const { config, file: configFile } = await loadConfig(env, options.configFile);
  const providers = new Providers(config, env, secrets);
  return { env, config, configFile, providers, sandbox: new Sandbox(() => findProgram('bwrap', options)) };
}

/** Refuses, before anything starts, a turn that this set-up could not run. */
export async function checkSetup({ providers, sandbox }: Setup, options: TurnOptions): Promise<void> {
  try {
    providers.keyOf(providers.choose(options).provider);
    await sandbox.probe(options.sandbox ?? 'workspace-write');
  } catch (error) {
    throw error instanceof TurnFailure ? new UsageError(error.message) : error;
  }
}
