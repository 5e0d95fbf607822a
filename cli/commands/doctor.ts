import { execa } from 'execa';
import { check, DISK_REMEDY, STORE_REMEDY } from '../../client/checkup.ts';
import { describeError, UsageError } from '../../protocol/errors.ts';
import type { Check } from '../../protocol/operations.ts';
import { tryProvider } from '../../workers/checkup.ts';
import { loadSetup, type Setup } from '../../workers/config.ts';
import { environmentLimits, fullDiskOfHost, limitsOfHost } from '../../workers/host.ts';
import { withSession, type CommonFlags } from '../session.ts';
import { print, printJson, secrets, warn } from '../terminal.ts';

interface DoctorFlags extends CommonFlags {
  /** With either, a real request is sent. */
  provider?: string;
  model?: string;
  taskQueue?: string;
  /** Leaves out what only a worker's machine needs. */
  client?: boolean;
}

export async function doctor(flags: DoctorFlags): Promise<number> {
  const isClient = flags.client ?? Boolean(process.env.PAWL_URL);
  if (isClient && (flags.provider ?? flags.model ?? flags.config) !== undefined) {
    throw new UsageError(
      "--provider, --model and --config are checked on a worker's machine, without --client or PAWL_URL.",
    );
  }
  const found = [...(await checkConnections(flags)), ...(isClient ? [] : await checkMachine(flags))];
  const checks = JSON.parse(secrets.stringify(found)) as Check[];
  if (flags.json) printJson(checks);
  else print(checks.map(describe).join('\n'));
  return checks.some(({ remedy }) => remedy) ? 2 : 0;
}

function describe({ name, detail, remedy, warning }: Check): string {
  const text = remedy ? `${detail}\nRemedy: ${remedy}` : warning ? `${detail}\n${warning}` : detail;
  return `${remedy ? 'FAIL' : warning ? 'warn' : 'ok  '}  ${name.padEnd(13)}  ${text.replaceAll('\n', `\n${' '.repeat(21)}`)}`;
}

async function checkConnections({ taskQueue }: DoctorFlags): Promise<Check[]> {
  try {
    return await withSession({}, async ({ gateway, local }) => {
      const checks = await gateway.checkup(taskQueue);
      if (!local) return checks;
      const remedy = 'Install the Temporal CLI, and put it on PATH or name it in PAWL_TEMPORAL_BIN.';
      return checks.map((found) => {
        if (found.name === 'workers') return { name: found.name, detail: 'local mode: each command runs its own' };
        return found.name === 'temporal' && found.remedy ? { ...found, remedy } : found;
      });
    });
  } catch (error) {
    const [name, remedy] = process.env.PAWL_URL
      ? ['api', 'Check PAWL_URL and PAWL_API_TOKEN, and that pawl serve is running.']
      : ['connection', `${STORE_REMEDY} Check the TEMPORAL_* variables too.`];
    const detail = describeError(error);
    return [{ name, detail, remedy: /disk .*is full/.test(detail) ? DISK_REMEDY : remedy }];
  }
}

async function checkMachine({ config, provider, model }: DoctorFlags): Promise<Check[]> {
  let setup: Setup | undefined;
  const configuration = await check('configuration', 'Correct the file, or the variable that is named.', async () => {
    setup = await loadSetup({ env: process.env, secrets, config, progress: warn });
    return setup.configFile ?? 'no file; the defaults apply';
  });
  if (!setup) return [configuration];
  const {
    sandbox,
    config: { sandbox: settings, environments },
  } = setup;
  return [
    configuration,
    ...(await checkProvider(setup, { provider, model })),
    await check('sandbox', 'Do as the message says, then run pawl doctor again.', async () => {
      await sandbox.probe('workspace-write');
      const hasSockets = await sandbox.allowsUnixSockets({
        mode: 'workspace-write',
        unixSockets: settings.unix_sockets,
      });
      const cause = settings.unix_sockets === undefined ? ', the default on this machine' : '';
      return `starts\nUnix sockets are ${hasSockets ? 'on' : 'off'} (sandbox.unix_sockets${cause})\n${limitsOfHost(process.env, settings)}${environmentLimits(environments)}`;
    }),
    await check('git', 'Install git, which takes the diffs.', async () => (await execa`git --version`).stdout),
    await check('disk', DISK_REMEDY, async () => {
      const fullDisk = fullDiskOfHost(process.env);
      if (fullDisk) throw new Error(fullDisk);
      return 'PAWL_HOME and the temporary folder have room';
    }),
  ];
}

async function checkProvider(setup: Setup, wanted: Pick<DoctorFlags, 'provider' | 'model'>): Promise<Check[]> {
  const sends = (wanted.provider ?? wanted.model) !== undefined;
  const remedy = "Set the provider's credentials and model, or pick another with --provider.";
  const settings = await check('provider', remedy, async () => {
    const { provider, model } = setup.providers.choose(wanted);
    const { key, cloud } = await setup.providers.credentials.of(provider);
    const { origin } = new URL(provider.base_url ?? cloud?.baseUrl ?? '');
    const found = `${provider.name}, model ${model}, at ${origin}, with ${cloud?.description ?? (key ? 'a key' : 'no key')}`;
    return sends ? found : `${found}; no request was sent`;
  });
  return sends && !settings.remedy ? [settings, ...(await tryProvider(setup, secrets, wanted))] : [settings];
}
