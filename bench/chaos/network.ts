// A network namespace for a host, joined to the run's by a veth pair, on which a server's packets can be dropped.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { HOST } from './servers.ts';

/** An open socket would otherwise take its packets without a look at the rules. */
const SETTINGS = 'cd /proc/sys/net/ipv4; echo 0 > ip_early_demux; echo 0 > conf/all/rp_filter';
/** The host has no loopback address of its own, and reaches the run's over the link. */
const routeLoopback = (device: string) => `echo 1 > conf/${device}/route_localnet; echo 0 > conf/${device}/rp_filter`;
/** Rules are tried in order, and the one that delivers a packet locally would come before any that drops it. */
const deliverLast = (order: number) => `ip rule add pref ${order} lookup local; ip rule del pref 0 2>/dev/null || true`;
const TIMED_OUT = 124;

function shell(prefix: string[], ...lines: string[]): void {
  const [program, ...args] = [...prefix, 'sh', '-ec', lines.join('\n')];
  execFileSync(program, args);
}

/** `file` holds the namespace for as long as it is mounted. Each link needs a `number` of its own. */
export function createLink(file: string, number: number) {
  const [device, gateway, address] = [`host${number}`, `10.0.${number}.1`, `10.0.${number}.2`];
  /** Goes before a command that is to run on the host. */
  const enter = ['nsenter', `--net=${file}`];

  fs.writeFileSync(file, '');
  execFileSync('unshare', [`--net=${file}`, 'true']);
  shell(
    [],
    `ip link add name ${device} type veth peer name eth0 netns ${file}`,
    `ip address add ${gateway}/24 dev ${device}; ip link set ${device} up`,
    SETTINGS,
    routeLoopback(device),
    deliverLast(100 + number),
  );
  shell(
    enter,
    `ip address add ${address}/24 dev eth0; ip link set eth0 up`,
    SETTINGS,
    routeLoopback('eth0'),
    `ip route add ${HOST} via ${gateway} src ${address}`,
    deliverLast(100),
  );

  /** Each end drops what arrives, so the sender gets no error and no reset. */
  function changeRules(verb: 'add' | 'del', port: number): void {
    shell([], `ip rule ${verb} pref 10 iif ${device} ipproto tcp dport ${port} blackhole`);
    shell(enter, `ip rule ${verb} pref 10 iif eth0 ipproto tcp sport ${port} blackhole`);
  }

  async function isSilent(port: number): Promise<boolean> {
    const connect = ['timeout', '0.5', 'bash', '-c', `: < /dev/tcp/${HOST}/${port}`];
    const [code] = await once(spawn('env', [...enter, ...connect], { stdio: 'ignore' }), 'exit');
    return code === TIMED_OUT;
  }

  /** Drops every packet to and from a port until `meanwhile` is done. True if an attempt to connect met silence. */
  async function cutOff(port: number, meanwhile: () => Promise<unknown>): Promise<boolean> {
    changeRules('add', port);
    const [wasSilent] = await Promise.all([isSilent(port), meanwhile()]);
    changeRules('del', port);
    return wasSilent;
  }

  return { enter, cutOff, close: () => void execFileSync('umount', ['--lazy', file]) };
}
