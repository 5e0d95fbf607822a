// Where this machine's package managers download from. Each function gives nothing for the public registry, or else the
// mirror's `urls`, with the variables (`env`) or the `file` in HOME that lead to it. `ca` is a CA file of the settings.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { execa } from 'execa';
import { parse, stringify } from 'smol-toml';

const ask = async (program, ...args) => (await execa(program, args, { cwd: '/', reject: false })).stdout.trim();
const read = (file) => (fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : '');
const mirror = (variable, url, standard) =>
  url && new URL(url).host !== standard ? { urls: [url], env: { [variable]: url } } : {};

export async function npm() {
  const [url, ca] = await Promise.all(['registry', 'cafile'].map((key) => ask('npm', 'config', 'get', key)));
  return { ...mirror('npm_config_registry', url, 'registry.npmjs.org'), ca: ca === 'null' ? undefined : ca };
}

export async function pip() {
  const settings = await ask('python3', '-m', 'pip', 'config', 'list');
  const find = (section, key) => new RegExp(`^${section}\\.${key}='(.*)'$`, 'm').exec(settings)?.[1];
  const get = (key) => find(':env:', key) ?? find('install', key) ?? find('global', key);
  return { ...mirror('PIP_INDEX_URL', get('index-url'), 'pypi.org'), ca: get('cert') };
}

export async function go() {
  const url = (await ask('go', 'env', 'GOPROXY')).split(/[,|]/).find((entry) => entry.startsWith('http'));
  return mirror('GOPROXY', url, 'proxy.golang.org');
}

export function cargo() {
  const home = process.env.CARGO_HOME ?? path.join(os.homedir(), '.cargo');
  const { source, registries, http } = parse(read(path.join(home, 'config.toml')));
  const name = source?.['crates-io']?.['replace-with'];
  const registry = source?.[name]?.registry ?? registries?.[name]?.index;
  const ca = process.env.CARGO_HTTP_CAINFO ?? http?.cainfo;
  if (!registry) return { ca };
  const text = stringify({ source: { 'crates-io': { 'replace-with': 'mirror' }, mirror: { registry } } });
  return { urls: [registry.replace(/^sparse\+/, '')], file: { name: '.cargo/config.toml', text }, ca };
}

export function maven() {
  const settings = read(path.join(os.homedir(), '.m2/settings.xml')).replaceAll(/<!--.*?-->/gs, '');
  const url = /<mirror>.*?<url>\s*(.*?)\s*<\/url>/s.exec(settings)?.[1];
  if (!url) return {};
  const text = `<settings><mirrors><mirror><id>mirror</id><mirrorOf>*</mirrorOf><url>${url}</url></mirror></mirrors></settings>`;
  return { urls: [url], file: { name: '.m2/settings.xml', text } };
}
