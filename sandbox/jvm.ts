// The JVM reads none of HOME, HTTP_PROXY and SSL_CERT_FILE. This says the same things in its terms.
import { createHash } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { isLoopbackAddress } from '../protocol/network.ts';
import { textOrEmpty } from './attempt.ts';
import { isWithin, realPath } from './paths.ts';
import { SANDBOX_UID } from './user.ts';

const SYSTEM_BUNDLES = ['/etc/ssl/certs/ca-certificates.crt', '/etc/pki/tls/certs/ca-bundle.crt'];
const BUNDLE_VARIABLES = ['SSL_CERT_FILE', 'NODE_EXTRA_CA_CERTS', 'CURL_CA_BUNDLE', 'REQUESTS_CA_BUNDLE'];

/**
 * For a command whose `env` names the proxy. Only JAVA_TOOL_OPTIONS reaches every JVM, also one that Maven or Gradle
 * forks. `tmp` is the host's folder that the command sees as /tmp.
 */
export function jvmVariables(env: Record<string, string>, allowHosts: string[], tmp: string): Record<string, string> {
  if (allowHosts.length === 0 || !env.HTTP_PROXY) return {};
  const { hostname, port } = new URL(env.HTTP_PROXY);
  const options = [
    ...['http', 'https'].flatMap((scheme) => [`-D${scheme}.proxyHost=${hostname}`, `-D${scheme}.proxyPort=${port}`]),
    // Java adds all of loopback to any list but an empty one.
    `-Dhttp.nonProxyHosts=${allowHosts.some(isLoopbackAddress) ? '' : 'localhost|127.*|[::1]'}`,
    // Maven 3.9 and 4 ignore the properties above unless they are told.
    '-Daether.connector.http.useSystemProperties=true',
    '-Daether.transport.apache.useSystemProperties=true',
    ...trustOptions(env, tmp),
    // What the operator passed comes last, and so wins.
    ...(env.JAVA_TOOL_OPTIONS ? [env.JAVA_TOOL_OPTIONS] : []),
  ];
  return { JAVA_TOOL_OPTIONS: options.join(' ') };
}

/** Every JVM announces the variable above, and has no switch against it. */
export const withoutJvmNotice = (output: string): string =>
  output.replace(/^Picked up JAVA_TOOL_OPTIONS: -Dhttp\.proxyHost=127\.0\.0\.1 .*\r?\n/gm, '');

/** bubblewrap's arguments for an /etc/passwd, which is where Java takes `user.home` from. No command can write `folder`. */
export function passwdMount(home: string | undefined, folder: string, hidden: string[]): string[] {
  const [passwd, target] = [home && passwdWith(home), realPath('/etc/passwd')];
  if (!passwd || !target || hidden.some((path) => isWithin(path, target))) return [];
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileSync(join(folder, 'passwd'), passwd);
  return ['--ro-bind', join(folder, 'passwd'), target];
}

/** The host's, with `home` and the sandbox's id as this user's. */
function passwdWith(home: string): string | undefined {
  const [uid, gid, passwd] = [process.getuid?.(), process.getgid?.(), textOrEmpty('/etc/passwd')];
  if (!passwd || /[:\n]/.test(home)) return undefined;
  const users = passwd
    .trimEnd()
    .split('\n')
    .map((line) => line.split(':'));
  const isMe = (fields: string[]) => fields[2] === String(uid);
  if (!users.some(isMe)) users.push([process.env.USER ?? 'pawl', 'x', `${uid}`, `${gid}`, '', '', '/bin/sh']);
  const inside = (fields: string[]) => fields.with(2, String(SANDBOX_UID)).with(5, home);
  return users
    .filter((fields) => isMe(fields) || fields[2] !== String(SANDBOX_UID))
    .map((fields) => `${(isMe(fields) && fields.length > 5 ? inside(fields) : fields).join(':')}\n`)
    .join('');
}

const stores = new Map<string, Buffer>();

/** The store that the worker's own Java is given, or else one with the CAs that its other programs are given. */
function trustOptions(env: Record<string, string>, tmp: string): string[] {
  if (env.JAVA_TOOL_OPTIONS?.includes('javax.net.ssl.trustStore')) return [];
  const given = process.env.JAVA_TOOL_OPTIONS?.match(/(?<=^|\s)-Djavax\.net\.ssl\.trustStore(Type)?=[^\s"']+(?=\s|$)/g);
  if (given) return given;
  const bundles = [...new Set(BUNDLE_VARIABLES.flatMap((name) => process.env[name] || []))];
  if (bundles.length === 0) return [];
  const key = bundles.join(':');
  const store =
    stores.get(key) ?? trustStore([...[...bundles, ...SYSTEM_BUNDLES].map(textOrEmpty), ...rootCertificates]);
  stores.set(key, store);
  const name = '.pawl-cacerts';
  try {
    // Commands can write here, and `wx` follows no link of theirs.
    writeFileSync(join(tmp, name), store, { flag: 'wx', mode: 0o444 });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') return [];
  }
  return [`-Djavax.net.ssl.trustStore=/tmp/${name}`];
}

/** A JKS file, which every Java reads without a password. `keytool` would cost a start of the JVM for each CA. */
function trustStore(bundles: string[]): Buffer {
  const found = bundles.join('\n').matchAll(/-----BEGIN CERTIFICATE-----([^-]+)-----END/g);
  const certificates = [...new Set([...found].map(([, text = '']) => text.replace(/\s/g, '')))];
  const number = (value: number, bytes = 4) => Buffer.from(value.toString(16).padStart(bytes * 2, '0'), 'hex');
  const text = (value: string) => [number(value.length, 2), Buffer.from(value)];
  const entries = certificates.flatMap((base64, index) => {
    const der = Buffer.from(base64, 'base64');
    const [trustedCertificate, createdAt] = [number(2), number(0, 8)];
    return [trustedCertificate, ...text(`ca-${index}`), createdAt, ...text('X.509'), number(der.length), der];
  });
  const body = Buffer.concat([number(0xfeedfeed), number(2), number(certificates.length), ...entries]);
  // The format's checksum, under the password that every JDK's own store has.
  const password = Buffer.from('changeit', 'utf16le').swap16();
  return Buffer.concat([body, createHash('sha1').update(password).update('Mighty Aphrodite').update(body).digest()]);
}
