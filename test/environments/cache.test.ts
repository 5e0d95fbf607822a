import fs from 'node:fs';
import { execa } from 'execa';
import { EnvironmentLab, TOKEN } from './lab.ts';

async function start(install, { app, ...options } = {}) {
  const lab = await EnvironmentLab.with(install, { app: { cache_key: ['**/lock'], ...app }, ...options });
  await lab.startWorker();
  return lab;
}

const cacheOf = (lab) => `${lab.worker.home}/setup-cache`;
const entriesOf = (lab) => fs.readdirSync(cacheOf(lab)).filter((name) => !/\.(lock|too-large)$/.test(name));

function commit(lab, name, text) {
  lab.write(name, text);
  lab.commit();
}

test("a copy works in another thread's folder, and has neither a secret nor a model's change", async () => {
  const lab = await start(
    `mkdir -p deps/empty ~/bin; ln -s /bin/sh deps/sh; printf '#!%s/deps/sh\\ncat %s/deps/lib\\n' "$PWD" "$PWD" > ~/bin/tool; chmod 555 ~/bin/tool
     echo library > deps/lib; ln -s ~/bin/tool deps/tool; echo "$REGISTRY_TOKEN" > ~/.npmrc; rm -r old; touch -d 2001-02-03 deps/lib`,
    { files: { 'old/file': '' } },
  );
  const use =
    'deps/tool; date -r deps/lib +%Y; stat -c %h deps/lib; ls -d deps/empty old* 2> /dev/null; echo spoiled > deps/lib';
  const turns = [await lab.turn(use), await lab.turn(use), await lab.turn(use)];
  expect(turns.map(({ printed }) => printed)).toEqual(Array(3).fill('library\n2001\n1\ndeps/empty\n'));
  expect([lab.runs, turns[1].last.changedFiles]).toEqual([1, []]);
  expect((await execa('grep', ['-r', TOKEN, cacheOf(lab)], { reject: false })).exitCode).toBe(1);
});

test('an entry serves until its key changes, or a tracked file that it would overwrite', async () => {
  const lab = await start('echo patched >> config; touch README; [ -e made ] || echo old > made', {
    files: { config: 'a\n', README: 'a\n' },
  });
  const after = async (name) => {
    commit(lab, name, 'new\n');
    return [(await lab.turn('cat README config made | xargs')).printed.trim(), lab.runs];
  };
  expect(await after('other')).toEqual(['a a patched old', 1]);
  expect(await after('README')).toEqual(['new a patched old', 1]);
  expect(await after('config')).toEqual(['new new patched old', 2]);
  expect(await after('made')).toEqual(['new new patched new', 3]);
  expect(await after('sub/lock')).toEqual(['new new patched new', 4]);
});

test('ten turns that miss at once run setup once, after the first has failed', async () => {
  const lab = await start('test $(wc -l < $OUT/runs) != 1; mkdir deps');
  const turns = await Promise.all(Array.from({ length: 10 }, () => lab.turn('ls -d deps')));
  expect(turns.map(({ last, printed }) => last.error?.kind ?? printed).sort()).toEqual([
    'SetupFailed',
    ...Array(9).fill('deps\n'),
  ]);
  expect(lab.runs).toBe(2);
});

test('the cap evicts the entry that was used least recently, and a damaged or unfinished one is not used', async () => {
  const lab = await start('mkdir deps; head -c $(cat lock)000 /dev/zero > deps/lib', {
    worker: { setup_cache_size: '1MB' },
  });
  const runsAfter = async (size) => {
    commit(lab, 'lock', String(size));
    expect((await lab.turn('wc -c < deps/lib')).printed).toBe(`${size}000\n`);
    return lab.runs;
  };
  const counts = [];
  for (const size of [400, 401, 400, 402, 2000, 400]) counts.push(await runsAfter(size));
  expect([counts, entriesOf(lab).length]).toEqual([[1, 2, 2, 3, 4, 4], 2]);

  for (const entry of entriesOf(lab)) fs.truncateSync(`${cacheOf(lab)}/${entry}/1`);
  // What a worker leaves that dies while it stores.
  lab.write(`${cacheOf(lab)}/${'0'.repeat(64)}.tmp/0`, '');
  expect([await runsAfter(400), entriesOf(lab).length]).toEqual([5, 2]);
});
