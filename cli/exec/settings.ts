import { statSync } from 'node:fs';
import path from 'node:path';
import { parse } from 'smol-toml';
import { z } from 'zod';
import { baseUrlSchema, type Config } from '../../protocol/config.ts';
import { UsageError } from '../../protocol/errors.ts';
import { reasoningEfforts, sandboxModes, type TurnOptions } from '../../protocol/request.ts';
import { parseOrRefuse } from '../../protocol/validation.ts';
import type { ExecFlags } from '../flags.ts';

const NETWORK = 'sandbox_workspace_write.network_access';

const settingsSchema = z
  .object({
    model: z.string(),
    model_provider: z.string(),
    model_reasoning_effort: z.enum(reasoningEfforts),
    sandbox_mode: z.enum(sandboxModes),
    approval_policy: z.enum(['never', 'on-request', 'on-failure', 'untrusted']),
    openai_base_url: baseUrlSchema,
    web_search: z.literal('disabled', 'must be "disabled": pawl has no web search'),
    [NETWORK]: z.boolean(),
  })
  .partial();

/** As in Codex, a value that is not TOML is text, which spares a shell user the quotes. */
function valueOf(text: string): unknown {
  try {
    return parse(`value = ${text}`).value;
  } catch {
    return text.trim();
  }
}

function parseSettings(pairs: string[]) {
  const entries = pairs.map((pair) => {
    const [, key, text = ''] = /^\s*([^=\s]+)\s*=(.*)$/s.exec(pair) ?? [];
    if (!key) throw new UsageError("--config: must be KEY=VALUE. PAWL_CONFIG names pawl's configuration file.");
    if (!Object.hasOwn(settingsSchema.shape, key)) {
      const known = Object.keys(settingsSchema.shape).join(', ');
      throw new UsageError(`--config ${key}: pawl exec cannot honour this key. It takes: ${known}.`);
    }
    return [key, valueOf(text)];
  });
  return parseOrRefuse(settingsSchema, Object.fromEntries(entries), '--config');
}

function addedFolders({ addDir = [], cd = '.' }: ExecFlags): string[] {
  return addDir.map((given) => {
    const folder = path.resolve(cd, given);
    if (given && statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return folder;
    throw new UsageError(`--add-dir ${given}: there is no such folder.`);
  });
}

interface Settings {
  options: TurnOptions;
  /** The names of the given options that only a worker's operator may set. */
  operatorOnly: string[];
  amend: (config: Config) => Config;
}

/** Sorts what Codex's command line says into a turn's options and changes to the worker's configuration. */
export function settingsFrom(flags: ExecFlags, env: NodeJS.ProcessEnv): Settings {
  const given = parseSettings(flags.config ?? []);
  const { openai_base_url: base_url, approval_policy: approval = 'never' } = given;
  const sandbox = flags.sandbox ?? given.sandbox_mode ?? 'read-only';
  const network = sandbox === 'workspace-write' ? given[NETWORK] : undefined;
  if (network) {
    throw new UsageError(
      `--config ${NETWORK}: pawl's sandbox has no open network. List hosts in [sandbox] allow_hosts instead.`,
    );
  }
  if (flags.addDir && sandbox === 'read-only') throw new UsageError('--add-dir: needs --sandbox workspace-write.');
  const folders = addedFolders(flags);
  const openai = {
    ...(base_url && { base_url }),
    ...(env.CODEX_API_KEY?.trim() && { api_key_env: 'CODEX_API_KEY', api_key_command: undefined }),
  };

  return {
    options: {
      model: flags.model ?? given.model,
      // Whoever names a URL does not expect the prompt to go to another provider.
      provider: given.model_provider ?? (base_url && 'openai'),
      reasoningEffort: given.model_reasoning_effort,
      approval: approval === 'untrusted' ? 'always' : approval,
      sandbox,
    },
    operatorOnly: [
      ...(base_url ? ['--config openai_base_url'] : []),
      ...(network === false ? [`--config ${NETWORK}`] : []),
      ...(folders.length > 0 ? ['--add-dir'] : []),
    ],
    amend: (config) => ({
      ...config,
      providers: {
        ...config.providers,
        ...(Object.keys(openai).length > 0 && { openai: { ...config.providers.openai, ...openai } }),
      },
      sandbox: {
        ...config.sandbox,
        allow_hosts: network === false ? [] : config.sandbox.allow_hosts,
        writable_roots: [...config.sandbox.writable_roots, ...folders],
      },
    }),
  };
}
