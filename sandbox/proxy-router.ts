// A sandbox has one proxy port, and each command its own rights and its own refusals. A connection is told apart by the
// process that made it, so hosts that were approved for one call are open to no other.
import { readdirSync, readlinkSync } from 'node:fs';
import type { Server, Socket } from 'node:net';
import { unlessFailing } from './attempt.ts';
import { readProc, type CommandProcess } from './processes.ts';
import { AllowList, FilteringProxy, type Block } from './proxy.ts';
import type { UpstreamSettings } from './upstream.ts';

const MAX_CONNECTIONS = 1024;

export class ProxyRouter {
  readonly #listener: Server;
  /** By the number of a running command. A proxy is made at its first connection. */
  readonly #running = new Map<number, { hosts: string[]; proxy?: FilteringProxy }>();
  /** What is open to background processes, and to any whose command cannot be told. */
  #usual: { hosts: string[]; proxy?: FilteringProxy } = { hosts: [] };
  readonly #open = new Set<FilteringProxy>();

  constructor(listener: Server, init: number, processes: () => CommandProcess[], upstream: UpstreamSettings) {
    this.#listener = listener;
    listener.maxConnections = MAX_CONNECTIONS;
    // A failed accept costs a command one connection, and must not end the supervisor.
    listener.on('error', () => {});
    listener.on('connection', (socket) => {
      const command = this.#running.size > 0 ? commandBehind(socket, init, processes()) : undefined;
      const route = this.#running.get(command ?? 0) ?? this.#usual;
      route.proxy ??= new FilteringProxy(new AllowList(route.hosts), upstream);
      this.#open.add(route.proxy);
      route.proxy.accept(socket);
    });
  }

  /** Returns a function for the command's end, which says what was refused to it. */
  admit(number: number, usual: string[], hosts = usual): () => Block[] {
    if (String(usual) !== String(this.#usual.hosts)) this.#usual = { hosts: usual };
    this.#running.set(number, { hosts });
    return () => {
      const proxy = this.#running.get(number)?.proxy;
      this.#running.delete(number);
      // What a call was granted ends with it. Other connections are its background processes' to keep.
      if (hosts !== usual) proxy?.close();
      return proxy?.blocks ?? [];
    };
  }

  close(): void {
    this.#listener.close();
    for (const proxy of this.#open) proxy.close();
  }
}

/** The command whose process holds the other end of a connection on the sandbox's loopback. */
function commandBehind(socket: Socket, init: number, processes: CommandProcess[]): number | undefined {
  const suffix = (port = 0) => `0100007F:${port.toString(16).toUpperCase().padStart(4, '0')}`;
  const [from, to] = [suffix(socket.remotePort), suffix(socket.localPort)];
  // The JVM reaches an IPv4 address through an IPv6 socket.
  for (const table of ['net/tcp', 'net/tcp6']) {
    const rows = readProc(init, table)
      .split('\n')
      .map((line) => line.trim().split(/\s+/));
    const inode = rows.find(
      ([, local, remote, , , , , , , inode]) => local?.endsWith(from) && remote?.endsWith(to) && inode !== '0',
    )?.[9];
    if (inode) return processes.findLast(({ pid }) => holds(pid, `socket:[${inode}]`))?.command;
  }
  return undefined;
}

function holds(pid: number, target: string): boolean {
  const folder = `/proc/${pid}/fd`;
  return (
    unlessFailing(() => readdirSync(folder))?.some(
      (fd) => unlessFailing(() => readlinkSync(`${folder}/${fd}`)) === target,
    ) ?? false
  );
}
