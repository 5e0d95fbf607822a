import fs from 'node:fs';
import path from 'node:path';
import { execa } from 'execa';
import { sql } from 'kysely';
import { Watchers } from '../../store/backend.ts';
import { planTls } from '../../store/postgres-tls.ts';
import { openPostgres } from '../../store/postgres.ts';
import { user } from '../support/postgres-server.js';
import { query, startPostgres } from '../support/postgres.ts';
import { until } from '../support/scratch.ts';

const IS_ENCRYPTED = 'select ssl from pg_stat_ssl where pid = pg_backend_pid()';
const modes = ['disable', 'allow', 'prefer', 'require'];

async function withPawl(url) {
  let isListening = false;
  const watchers = new Watchers();
  watchers.add({ topic: 'events', turnId: 'job' }, () => (isListening = true));
  let backend;
  try {
    backend = await openPostgres(url, watchers);
    const answers = await Promise.all([1, 2, 3].map(() => sql.raw(IS_ENCRYPTED).execute(backend.db)));
    await until('the listening connection', () => isListening);
    return [...new Set(answers.map(({ rows }) => (rows[0].ssl ? 't' : 'f')))].join();
  } catch {
    return 'refused';
  } finally {
    await backend?.close();
  }
}

test('each sslmode does what it does for psql', async () => {
  const { url, bin, data } = await startPostgres();
  const withPsql = async (target) =>
    (await execa(path.join(bin, 'psql'), ['-XAtc', IS_ENCRYPTED, target], { reject: false })).stdout || 'refused';
  async function compare(cases) {
    const seen = new Set();
    for (const [parameters, change] of cases) {
      const target = Object.assign(new URL(url), { search: parameters, ...change }).href;
      const [ours, theirs] = await Promise.all([withPawl(target), withPsql(target)]);
      expect([parameters, change, ours]).toEqual([parameters, change, theirs]);
      seen.add(ours);
    }
    return [...seen].sort((a, b) => a.localeCompare(b));
  }
  const plain = modes.map((mode) => [`sslmode=${mode}`]);
  expect(await compare(plain)).toEqual(['f', 'refused']);

  for (const name of ['server', 'stranger']) {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -keyout ${name}.key -out ${name}.crt`;
    await execa('openssl', `req -x509 -nodes -days 1 -subj /CN=localhost ${key}`.split(' '), { cwd: data, ...user });
  }
  for (const name of ['only_tls', 'only_plain']) await query(url, `create database ${name}`);
  const rules = [
    'hostnossl only_tls all all reject',
    'hostssl only_plain all all reject',
    'host all all all scram-sha-256',
  ];
  fs.writeFileSync(path.join(data, 'pg_hba.conf'), rules.join('\n'));
  await query(url, 'alter system set ssl = on');
  await query(url, 'select pg_reload_conf()');
  await until('TLS', async () => (await withPsql(`${url}?sslmode=require`)) === 't');

  const withRoot = (root, change) =>
    ['prefer', 'require', 'verify-ca', 'verify-full'].map((mode) => [
      `sslmode=${mode}&sslrootcert=${data}/${root}.crt`,
      change,
    ]);
  const cases = [
    ...['postgres', 'only_tls', 'only_plain'].flatMap((pathname) => plain.map(([mode]) => [mode, { pathname }])),
    ...['server', 'stranger', 'missing'].flatMap((root) => withRoot(root)),
    ...withRoot('server', { hostname: 'localhost' }),
    ['sslmode=verify-ca'],
    ['sslmode=verify-full'],
    ['sslmode=mistyped'],
  ];
  expect(await compare(cases)).toEqual(['f', 'refused', 't']);
});

test('PGSSLMODE applies unless the URL has a mode, and a Unix socket has no TLS', () => {
  const attempts = (url) => planTls(url, { PGSSLMODE: 'require' }).attempts;
  expect(attempts('postgres://db/pawl')).toEqual([{ rejectUnauthorized: false }]);
  expect(attempts('postgres://db/pawl?sslmode=disable')).toEqual([false]);
  expect(attempts('postgres:///pawl?host=/run/postgresql')).toEqual([false]);
});
