// How much sooner a turn reaches its first request when the cache has its environment's setup.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { startCluster, type Row } from '../contenders.ts';
import { atMost, compare } from '../report.ts';
import { afterRow, newFolder } from '../scratch.ts';
import { commitAll } from '../shared/programs.ts';

const FILES_A_PACKAGE = 64;
const FILE_BYTES = 16 * 1024;

/** A package of 1 MB, as npm downloads it. */
function newTarball(folder: string, name: string): Buffer {
  const root = path.join(folder, 'package');
  fs.mkdirSync(path.join(root, 'lib'), { recursive: true });
  fs.writeFileSync(path.join(root, 'package.json'), JSON.stringify({ name, version: '1.0.0' }));
  for (let file = 0; file < FILES_A_PACKAGE; file++) {
    // It compresses to about a quarter, as source code does.
    const text = randomBytes(FILE_BYTES / 4).toString('hex');
    fs.writeFileSync(path.join(root, 'lib', `${file}.js`), text.repeat(2));
  }
  return execFileSync('tar', ['-czf', '-', '-C', folder, 'package']);
}

async function startRegistry(packages: number) {
  const folder = newFolder('package');
  const names = Array.from({ length: packages }, (_, index) => `package-${index}`);
  const tarballs = new Map(names.map((name) => [name, newTarball(folder, name)]));
  let downloads = 0;
  const server = createServer(({ url = '' }, response) => {
    downloads++;
    response.end(tarballs.get(path.basename(url, '.tgz')));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterRow(async () => server.close().closeAllConnections());
  return { host: `127.0.0.1:${(server.address() as AddressInfo).port}`, tarballs, downloads: () => downloads };
}

/** A repository that depends on all of the registry. Its URL is new, so the cache has nothing for it. */
function newProject({ host, tarballs }: Awaited<ReturnType<typeof startRegistry>>): string {
  const root = newFolder('project');
  const manifest = { dependencies: Object.fromEntries([...tarballs.keys()].map((name) => [name, '1.0.0'])) };
  const locked = [...tarballs].map(([name, tarball]) => {
    const integrity = `sha512-${createHash('sha512').update(tarball).digest('base64')}`;
    return [`node_modules/${name}`, { version: '1.0.0', resolved: `http://${host}/${name}.tgz`, integrity }] as const;
  });
  const lock = { lockfileVersion: 3, packages: { '': manifest, ...Object.fromEntries(locked) } };
  fs.writeFileSync(path.join(root, 'package.json'), JSON.stringify(manifest));
  fs.writeFileSync(path.join(root, 'package-lock.json'), JSON.stringify(lock));
  fs.writeFileSync(path.join(root, '.gitignore'), 'node_modules\n');
  commitAll(root);
  return pathToFileURL(root).href;
}

export const setup: Row = async (model, isQuick) => {
  const [megabytes, rounds] = isQuick ? [20, 1] : [300, 5];
  const registry = await startRegistry(megabytes);
  const config = `[environments.app]
setup = "npm ci --no-audit --no-fund"
setup_hosts = ["${registry.host}"]
cache_key = ["package-lock.json"]
check = "test $(find node_modules -name '*.js' -size +0 | wc -l) = ${megabytes * FILES_A_PACKAGE}"
`;
  const { client } = await startCluster(model, { config });

  async function untilFirstRequest(url: string, downloads: number): Promise<number> {
    const { prompt, arrivals } = model.expectTurn(() => undefined);
    const [before, started] = [registry.downloads(), performance.now()];
    const handle = await client.start({ prompt, workspace: { git: { url } }, environment: 'app' });
    const result = await handle.result();
    assert.equal(result.status, 'completed', JSON.stringify(result));
    assert.equal(registry.downloads() - before, downloads, 'Only a cold turn may download, and each package once.');
    return (arrivals[0]! - started) / 1000;
  }

  const cold = [];
  const warm = [];
  while (cold.length < rounds) {
    const url = newProject(registry);
    cold.push(await untilFirstRequest(url, megabytes));
    warm.push(await untilFirstRequest(url, 0));
  }
  const measure = `Until the first request, with ${megabytes} MB of dependencies in the setup cache`;
  return [{ measure, ...compare(warm, 'cold cache', cold, 's', atMost(1 / 3)) }];
};
