import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import which from 'which';
import { parse } from 'yaml';
import { condaPackage } from '../support/packages.js';

export const inProject = (name) => fileURLToPath(new URL(`../../${name}`, import.meta.url));

export const findCompose = async () =>
  (await which('docker-compose', { nothrow: true })) ??
  path.join(await condaPackage('docker-compose'), 'bin', 'docker-compose');

/** The stack as Docker would run it, with `.env.example` and these variables. It needs no engine. */
export async function resolveStack(env) {
  const files = ['--file', inProject('docker-compose.yml'), '--env-file', inProject('.env.example')];
  const options = { env, extendEnv: false };
  return JSON.parse((await execa(await findCompose(), [...files, 'config', '--format', 'json'], options)).stdout);
}

/** The file of this project that a service sees at `file`. */
export function mounted(service, file) {
  const { source, target } = service.volumes.find((volume) => volume.source && file.startsWith(volume.target));
  return path.join(source, path.relative(target, file));
}

export function dynamicConfig({ temporal }) {
  const text = fs.readFileSync(mounted(temporal, temporal.environment.DYNAMIC_CONFIG_FILE_PATH), 'utf8');
  return Object.fromEntries(Object.entries(parse(text)).map(([key, [{ value }]]) => [key, value]));
}
