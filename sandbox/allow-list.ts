import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { BlockList, isIP } from 'node:net';
import { hostAndPort, type HostPattern, parseHostPattern } from '../protocol/network.ts';

export interface Target {
  host: string;
  port: number;
}

/** The addresses that may be dialled; or else the entry that the list lacks, and why. */
type Verdict = { addresses: LookupAddress[] } | { missing: string; reason: string };

const INTERNAL_IPV4 = `0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
  192.168.0.0/16 198.18.0.0/15 224.0.0.0/3`;
const INTERNAL_IPV6 = '::/96 64:ff9b:1::/48 2002::/16 fc00::/7 fe80::/10 fec0::/10 ff00::/8';

const subnets = (list: string) =>
  list.split(/\s+/).map((subnet) => {
    const [network = '', bits] = subnet.split('/');
    return [network, Number(bits)] as const;
  });

// A BlockList applies its IPv4 rules to IPv4-mapped addresses by itself, but not to those of NAT64.
const internal = new BlockList();
for (const [network, bits] of subnets(INTERNAL_IPV4)) {
  internal.addSubnet(network, bits, 'ipv4');
  internal.addSubnet(`64:ff9b::${network}`, 96 + bits, 'ipv6');
}
for (const [network, bits] of subnets(INTERNAL_IPV6)) internal.addSubnet(network, bits, 'ipv6');

const isInternal = (address: string) => internal.check(address, isIP(address) === 6 ? 'ipv6' : 'ipv4');

/** Decides where a command may connect. */
export class AllowList {
  readonly #patterns: HostPattern[];
  readonly #resolve: (name: string) => Promise<LookupAddress[]>;

  constructor(entries: readonly string[], resolve = (name: string) => lookup(name, { all: true })) {
    this.#patterns = entries.flatMap((entry) => parseHostPattern(entry) ?? []);
    this.#resolve = resolve;
  }

  /** Rejects if a listed name does not resolve. Any other is never looked up: a query could carry data out. */
  async judge({ host, port }: Target): Promise<Verdict> {
    const asked = hostAndPort(host, port);
    if (!this.#lists(host, port)) return { missing: asked, reason: `${asked} is not in allow_hosts` };
    if (isIP(host)) return { addresses: [{ address: host, family: isIP(host) }] };

    const found = await this.#resolve(host);
    const addresses = found.filter(({ address }) => !isInternal(address) || this.#lists(address, port));
    if (addresses.length > 0) return { addresses };
    const refused = found.find(({ family }) => family === 4) ?? found[0];
    if (!refused) throw new Error(`${host} has no address`);
    const missing = hostAndPort(refused.address, port);
    return { missing, reason: `${asked} leads to the internal address ${missing}, which is not in allow_hosts` };
  }

  #lists(written: string, port: number): boolean {
    const host = parseHostPattern(written)?.host;
    return this.#patterns.some(
      (pattern) =>
        (pattern.port ?? port) === port &&
        (pattern.kind === 'subdomains' ? host?.endsWith(`.${pattern.host}`) : host === pattern.host),
    );
  }
}
