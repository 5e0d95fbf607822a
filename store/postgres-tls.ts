// What `sslmode` and its companions mean to libpq. `pg` takes most modes for `verify-full`, and never falls back.
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import { homeFolder } from './location.ts';

/** `false` is a plain connection. Undefined leaves it to what the URL tells `pg`. */
type Tls = ConnectionOptions | false | undefined;

export interface TlsPlan {
  /** The URL without the parameters that are dealt with here, since `pg` would let them win. */
  connectionString: string;
  /** The second is for a server that refuses the first. */
  attempts: [Tls] | [Tls, Tls];
}

const defaultFiles = {
  sslrootcert: 'root.crt',
  sslcrl: 'root.crl',
  sslcert: 'postgresql.crt',
  sslkey: 'postgresql.key',
};
const modes = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'];

export function planTls(location: string, env: NodeJS.ProcessEnv): TlsPlan {
  const url = new URL(location);
  const given = new URLSearchParams(url.search);
  const setting = (name: string) => given.getAll(name).at(-1) || env[`PG${name.toUpperCase()}`] || undefined;
  // `ssl` and `no-verify` are the driver's own words, and keep its meaning.
  if ((given.has('ssl') && !given.has('sslmode')) || setting('sslmode') === 'no-verify')
    return { connectionString: location, attempts: [undefined] };

  const trustsSystem = setting('sslrootcert') === 'system';
  const impliesTls =
    trustsSystem || setting('sslnegotiation') === 'direct' || Object.keys(defaultFiles).some((name) => given.has(name));
  const mode = setting('sslmode') ?? (impliesTls ? 'verify-full' : 'allow');
  if (!modes.includes(mode)) throw new Error(`sslmode is "${mode}", and must be one of ${modes.join(', ')}.`);
  if (trustsSystem && mode !== 'verify-full') throw new Error('sslrootcert=system needs sslmode=verify-full.');

  for (const name of ['ssl', 'sslmode', 'sslpassword', ...Object.keys(defaultFiles)]) url.searchParams.delete(name);
  const connectionString = url.href;
  const host = given.get('host') || decodeURIComponent(url.hostname) || env.PGHOST;
  if (mode === 'disable' || host?.startsWith('/')) return { connectionString, attempts: [false] };

  const read = (name: keyof typeof defaultFiles, { isNeeded = false } = {}) => {
    const home = homeFolder();
    const file = setting(name) ?? (home && path.join(home, '.postgresql', defaultFiles[name]));
    return file && (existsSync(file) || (isNeeded && setting(name))) ? readFileSync(file, 'utf8') : undefined;
  };
  const mustVerify = mode.startsWith('verify');
  const ca = trustsSystem ? undefined : read('sslrootcert', { isNeeded: mustVerify });
  const cert = read('sslcert');
  const tls: ConnectionOptions = {
    ...(cert && { cert, key: read('sslkey', { isNeeded: true }), passphrase: setting('sslpassword') }),
    ...(ca && { ca, crl: read('sslcrl') }),
    // With a root certificate, every mode checks the chain.
    rejectUnauthorized: mustVerify || ca !== undefined,
    // Anyone can get a certificate from one of the system's CAs, so with those the name is always checked.
    ...(ca && mode !== 'verify-full' && { checkServerIdentity: () => undefined }),
  };
  return { connectionString, attempts: mode === 'allow' ? [false, tls] : mode === 'prefer' ? [tls, false] : [tls] };
}
