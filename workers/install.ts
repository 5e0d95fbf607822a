import { createHash } from 'node:crypto';
import { mkdir, rm, symlink } from 'node:fs/promises';
import path from 'node:path';
import { execa } from 'execa';
import { EnvHttpProxyAgent, fetch } from 'undici';
import which from 'which';
import { describeError, UsageError } from '../protocol/errors.ts';

export type Program = 'temporal' | 'bwrap';

interface InstallOptions {
  cache: string;
  env: NodeJS.ProcessEnv;
  progress: (message: string) => void;
}

const TEMPORAL_VERSION = '1.7.0';

const temporalChecksums: Record<string, string> = {
  linux_amd64: '8b5de72e622f4ae062d0d5d948ca398de6212d63b2f25766a1cb810a3dc2d0ed',
  linux_arm64: 'f78d8cf0353b4e04c9024f11e66eaba372f07efe9956de0f41cf03bd31c302f3',
  darwin_amd64: 'a289156e464bdbb667a125b5e94abeab98a74814771ea4828731970cab4e907c',
  darwin_arm64: '88a59ea7b1a51309a873e2a914360865123d5b36528d55f8d7c34c6d79007fda',
};

const condaPackages = { temporal: `temporalio-cli>=${TEMPORAL_VERSION}`, bwrap: 'bubblewrap' };

const remedies = {
  temporal: 'Install the Temporal CLI (https://docs.temporal.io/cli) and put it on PATH or in PAWL_TEMPORAL_BIN.',
  bwrap: 'Install it with `sudo apt-get install bubblewrap` (on Fedora, `sudo dnf install bubblewrap`).',
};

/** Installs a program under the cache and links it into `bin/` last, so that a broken install is never found. */
export async function install(name: Program, options: InstallOptions): Promise<string> {
  const prefix = path.join(options.cache, 'packages', name);
  const link = path.join(options.cache, 'bin', name);
  const micromamba = await which('micromamba', { nothrow: true, path: options.env.PATH });
  if (!micromamba && name === 'bwrap') throw new UsageError(`The sandbox needs bubblewrap. ${remedies.bwrap}`);
  try {
    await rm(prefix, { recursive: true, force: true });
    if (micromamba) {
      options.progress(`Installing ${name} from conda-forge into ${options.cache} (needed once)...`);
      const channel = ['--override-channels', '--channel', 'conda-forge'];
      const args = ['create', '--yes', '--quiet', '--prefix', prefix, ...channel, condaPackages[name]];
      await execa(micromamba, args, { stdin: 'ignore', env: options.env });
    } else {
      await downloadRelease(temporalRelease(), path.join(prefix, 'bin'), options.progress);
    }
    await mkdir(path.dirname(link), { recursive: true });
    await rm(link, { force: true });
    await symlink(path.relative(path.dirname(link), path.join(prefix, 'bin', name)), link);
  } catch (error) {
    throw new UsageError(`Could not install ${name}: ${describeError(error)}\n${remedies[name]}`);
  }
  options.progress(`Installed ${name}.`);
  return link;
}

function temporalRelease() {
  const platform = `${process.platform}_${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const sha256 = temporalChecksums[platform];
  if (!sha256) throw new Error(`no release is pinned for ${platform}`);
  const archive = `temporal_cli_${TEMPORAL_VERSION}_${platform}.tar.gz`;
  return { url: `https://github.com/temporalio/cli/releases/download/v${TEMPORAL_VERSION}/${archive}`, sha256 };
}

/** Unpacks a .tar.gz into `folder`, and only if it has the expected checksum. */
export async function downloadRelease(
  { url, sha256 }: { url: string; sha256: string },
  folder: string,
  progress: (message: string) => void,
): Promise<void> {
  progress(`Downloading ${url} (needed once)...`);
  const response = await fetch(url, { dispatcher: new EnvHttpProxyAgent() });
  if (!response.ok || !response.body) throw new Error(`${url} answered ${response.status}`);
  const chunks: Uint8Array[] = [];
  let received = 0;
  for await (const chunk of response.body as AsyncIterable<Uint8Array>) {
    chunks.push(chunk);
    const tensOfMegabytes = Math.floor(received / 1e7);
    received += chunk.length;
    if (Math.floor(received / 1e7) > tensOfMegabytes) progress(`Downloaded ${Math.floor(received / 1e6)} MB`);
  }
  const archive = Buffer.concat(chunks);
  const actual = createHash('sha256').update(archive).digest('hex');
  if (actual !== sha256) throw new Error(`the download's SHA-256 is ${actual}, not ${sha256}`);
  await mkdir(folder, { recursive: true });
  await execa('tar', ['-xzf', '-', '-C', folder], { input: archive });
}
