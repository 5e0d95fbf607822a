import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { parse, TomlError } from 'smol-toml';
import { configSchema, type Config } from '../protocol/config.ts';
import { describeError, errorCodeOf, UsageError } from '../protocol/errors.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import { defaultConfigFile } from './paths.ts';

const MAX_FILE_BYTES = 1024 * 1024;

interface LoadedConfig {
  config: Config;
  /** Undefined where there is no file and the defaults apply. */
  file: string | undefined;
}

/** Reads the file that was named, else the user's own if there is one. Never one that is found in the workspace. */
export async function loadConfig(env: NodeJS.ProcessEnv, named = env.PAWL_CONFIG): Promise<LoadedConfig> {
  const file = path.resolve(named || defaultConfigFile(env));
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
