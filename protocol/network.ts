/** An entry of `allow_hosts`, or the target of a request. */
export interface HostPattern {
  kind: 'name' | 'subdomains' | 'address';
  /** Lower case and ASCII, without `*.`, brackets or a final dot. Each address has one spelling. */
  host: string;
  /** Without one, every port. */
  port?: number;
}

const PARTS = /^(?<wildcard>\*\.)?(?<host>\[[\da-f:.]+\]|[^\s:/\\@?#%*[\]]+)(?::(?<port>\d{1,5}))?$/i;
const BARE_IPV6 = /^[\da-f]*:[\da-f]*:[\da-f:.]*$/i;
const NAME = /^(?=.{1,253}$)[\w-]{1,63}(\.[\w-]{1,63})*$/;
const IPV4 = /^\d+(\.\d+){3}$/;

/** Reads `name`, `*.suffix` or an IP address, each with an optional `:port`. Undefined for anything else. */
export function parseHostPattern(text: string): HostPattern | undefined {
  const parts = PARTS.exec(BARE_IPV6.test(text) ? `[${text}]` : text)?.groups;
  if (!parts || !URL.canParse(`http://${parts.host}`)) return undefined;
  const port = parts.port === undefined ? undefined : Number(parts.port);
  if (port !== undefined && (port < 1 || port > 65_535)) return undefined;

  const host = new URL(`http://${parts.host}`).hostname.replace(/\.$/, '');
  if (host.startsWith('[') || IPV4.test(host)) {
    return parts.wildcard ? undefined : { kind: 'address', host: host.replace(/[[\]]/g, ''), port };
  }
  return NAME.test(host) ? { kind: parts.wildcard ? 'subdomains' : 'name', host, port } : undefined;
}

/** The entry that allows exactly this host and port. */
export const hostAndPort = (host: string, port: number): string => `${host.includes(':') ? `[${host}]` : host}:${port}`;

/** The options of undici's `EnvHttpProxyAgent`, which would otherwise read the process's variables and not these. */
export function proxyOptions(env: Record<string, string | undefined>) {
  const variable = (name: string) => env[name] ?? env[name.toUpperCase()] ?? '';
  // A proxy would take loopback for its own. undici knows `*` only when it stands alone.
  const noProxy = variable('no_proxy') === '*' ? '*' : `${variable('no_proxy')},localhost,127.0.0.1,[::1]`;
  return { httpProxy: variable('http_proxy'), httpsProxy: variable('https_proxy'), noProxy };
}

/** Whether `host` or `host:port` is this machine. A proxy would take it for its own. */
export function isLoopbackAddress(address: string): boolean {
  const { host = '' } = parseHostPattern(address.replace(/^\w+:\/\/+/, '')) ?? {};
  return /^((.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|::1?|::ffff:7f\w\w:\w+)$/.test(host);
}
