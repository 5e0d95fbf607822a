import { spawn, type ChildProcess, type StdioOptions } from 'node:child_process';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import { Socket } from 'node:net';
import { constants } from 'node:os';
import type { Readable, Writable } from 'node:stream';
import { AllowList } from './allow-list.ts';
import { readStatus } from './bubblewrap-status.ts';
import { receiveListener } from './doorway.ts';
import { takePipe } from './pipes.ts';
import { FilteringProxy } from './proxy.ts';
import { type CommandSpec, SECCOMP_FD, STATUS_FD } from './spec.ts';
import { MARKER, markedTree, namespaceTree, type ProcessTree } from './tree.ts';

export interface Spawned {
  pid: number;
  input: Writable | null;
  /** stdout and stderr share one pipe, which keeps their order. */
  output: Readable;
  tree: Promise<ProcessTree>;
  /** To be closed when the command is over. */
  proxy?: FilteringProxy;
  /** The exit code as a shell gives it, or `setupFailed` when bubblewrap gave up before the command. */
  exit: Promise<number | 'setupFailed'>;
}

/** Starts a command in a session of its own. Rejects, with nothing executed, if it cannot. */
export async function spawnCommand(id: string, spec: CommandSpec): Promise<Spawned> {
  const { readFd, writeFd } = takePipe();
  const output = new Socket({ fd: readFd, writable: false });
  try {
    const child = launch(id, spec, writeFd);
    const { pid } = child;
    if (pid === undefined) throw (await once(child, 'error'))[0];
    child.on('error', () => {});
    feed(child.stdio[SECCOMP_FD] as Writable | undefined, spec.bubblewrap?.seccomp);
    if (!spec.takesInput) feed(child.stdin, spec.stdin);
    const statusStream = child.stdio[STATUS_FD] as Readable | undefined;
    const status = statusStream && readStatus(statusStream);
    const tree = Promise.resolve(status?.init).then((init) => (init ? namespaceTree(init) : markedTree(id, pid)));
    const allowHosts = spec.bubblewrap?.allowHosts ?? [];
    const proxy = allowHosts.length > 0 ? new FilteringProxy(new AllowList(allowHosts)) : undefined;
    if (proxy) receiveListener(child, (listener) => proxy.serve(listener));
    const neverRan = async () => proxy?.isServing === false || (status && !(await status.commandRan));
    // Not `close`: that also waits for streams, which a background child can hold open.
    const exit = new Promise<number>((resolve) => {
      child.once('exit', (code, signal) => resolve(signal ? 128 + constants.signals[signal] : Number(code)));
    }).then(async (code) => (code === 1 && (await neverRan()) ? 'setupFailed' : code));
    return { pid, input: child.stdin, output, tree, proxy, exit };
  } catch (error) {
    output.destroy();
    throw error;
  } finally {
    closeSync(writeFd);
  }
}

/** Not with execa: this is on the path of every step, and the supervisor forks faster the less it has loaded. */
function launch(id: string, spec: CommandSpec, output: number): ChildProcess {
  const { argv, cwd, env, stdin, takesInput, bubblewrap } = spec;
  const standard: StdioOptions = [takesInput || stdin !== undefined ? 'pipe' : 'ignore', output, output];
  const doorway = bubblewrap?.allowHosts.length ? (['ipc'] as const) : [];
  const stdio: StdioOptions = bubblewrap ? [...standard, 'pipe', 'pipe', ...doorway] : standard;
  return spawn(argv[0], argv.slice(1), { cwd, env: { ...env, [MARKER]: id }, stdio, detached: true });
}

/** A program may exit without reading. */
function feed(stream: Writable | null | undefined, content: string | Uint8Array | undefined): void {
  stream?.on('error', () => {}).end(content);
}
