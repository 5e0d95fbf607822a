import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { devServerArgs, PACKAGE, PAWL } from '../../bench/shared/programs.ts';

test('the benchmarks and the chaos run import nothing of pawl but its exports', () => {
  const bench = path.join(PACKAGE, 'bench');
  const sources = fs
    .readdirSync(bench, { recursive: true })
    .filter((file) => file.endsWith('.ts') && !file.includes('node_modules'));
  const imported = sources.flatMap((file) =>
    [...fs.readFileSync(path.join(bench, file), 'utf8').matchAll(/(?:from |import[ (])'(.+?)'/g)].map(([, name]) =>
      name.startsWith('.') ? path.join(path.dirname(file), name) : name,
    ),
  );
  expect(imported).toEqual(expect.arrayContaining(['pawl', 'pawl/testing', 'shared/async.ts']));
  expect(imported.filter((name) => /^(\.\.|#)/.test(name))).toEqual([]);
});

test('their Temporal server has the arguments that local mode gives its own', () => {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), 'pawl-arguments-'));
  try {
    const temporal = path.join(home, 'temporal');
    fs.writeFileSync(temporal, `#!/bin/sh\nprintf '%s\\n' "$@" > "$0.args"\n`, { mode: 0o755 });
    const env = { PATH: process.env.PATH, HOME: home, PAWL_HOME: home, PAWL_TEMPORAL_BIN: temporal };
    spawnSync(process.execPath, [PAWL, 'doctor', '--client'], { env });

    const given = fs.readFileSync(`${temporal}.args`, 'utf8').trimEnd().split('\n');
    const valueOf = (flag) => given[given.indexOf(flag) + 1];
    expect(devServerArgs(Number(valueOf('--port')), valueOf('--db-filename'))).toEqual(given);
  } finally {
    fs.rmSync(home, { recursive: true, force: true });
  }
});
