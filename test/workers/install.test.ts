import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { downloadRelease } from '../../workers/install.ts';
import { findProgram } from '../../workers/programs.ts';
import { afterTest, Scratch } from '../support/scratch.ts';

async function serveRelease() {
  const scratch = await Scratch.create();
  scratch.write('temporal', 'the program', 0o755);
  const archive = execFileSync('tar', ['-czf', '-', 'temporal'], { cwd: scratch.workspace });
  const server = createServer((request, response) => {
    if (request.url === '/moved') response.writeHead(302, { location: '/release' }).end();
    else response.writeHead(request.url === '/release' ? 200 : 404).end(archive);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  afterTest(() => server.close().closeAllConnections());
  const download = (name, sha256 = createHash('sha256').update(archive).digest('hex')) =>
    downloadRelease(
      { url: `http://127.0.0.1:${server.address().port}/${name}`, sha256 },
      scratch.file('bin'),
      () => {},
    );
  return { scratch, download };
}

test('a release is unpacked, also from behind a redirect', async () => {
  const { scratch, download } = await serveRelease();
  await download('moved');
  expect(scratch.read('bin/temporal')).toBe('the program');
});

test('a wrong checksum or a missing release unpacks nothing', async () => {
  const { scratch, download } = await serveRelease();
  await expect(download('release', '0'.repeat(64))).rejects.toThrow('SHA-256');
  await expect(download('gone')).rejects.toThrow('404');
  expect(existsSync(scratch.file('bin'))).toBe(false);
});

test('a named program comes before PATH, and PATH before the cache', async () => {
  const scratch = await Scratch.create();
  const program = (folder) => scratch.write(`${folder}/temporal`, '', 0o755);
  const env = { PATH: scratch.file('path'), XDG_CACHE_HOME: scratch.workspace };
  const find = (more) => findProgram('temporal', { env: { ...env, ...more } });
  expect(program('pawl/bin')).toBe(await find());
  expect(program('path')).toBe(await find());
  expect(program('named')).toBe(await find({ PAWL_TEMPORAL_BIN: scratch.file('named/temporal') }));
  await expect(find({ PAWL_TEMPORAL_BIN: scratch.file('gone') })).rejects.toThrow('PAWL_TEMPORAL_BIN');
});

test('without bubblewrap or a way to install it, the refusal gives the remedy', async () => {
  const { outside } = await Scratch.create();
  await expect(findProgram('bwrap', { env: { PATH: outside, XDG_CACHE_HOME: outside } })).rejects.toThrow('apt-get');
});
