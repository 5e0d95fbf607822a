import { closeSync } from 'node:fs';
import { Socket } from 'node:net';
import { constants } from 'node:os';
import type { Readable, Writable } from 'node:stream';
import { execa, type Options } from 'execa';
import { AllowList } from '../network/allow-list.ts';
import { receiveListener } from '../network/doorway.ts';
import { FilteringProxy } from '../network/proxy.ts';
import { readStatus } from './bubblewrap-status.ts';
import { takePipe } from './pipes.ts';
import { type CommandSpec, STATUS_FD } from './spec.ts';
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
    if (pid === undefined) throw new Error((await child).originalMessage);
    const statusStream = (child.stdio as unknown as (Readable | undefined)[])[STATUS_FD];
    const status = statusStream && readStatus(statusStream);
    const tree = Promise.resolve(status?.init).then((init) => (init ? namespaceTree(init) : markedTree(id, pid)));
    const allowHosts = spec.bubblewrap?.allowHosts ?? [];
    const proxy = allowHosts.length > 0 ? new FilteringProxy(new AllowList(allowHosts)) : undefined;
    if (proxy) receiveListener(child, (listener) => proxy.serve(listener));
    const neverRan = async () => proxy?.isServing === false || (status && !(await status.commandRan));
    // Not execa's promise: that also waits for streams, which a background child can hold open.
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

function launch(id: string, spec: CommandSpec, outputFd: number) {
  const {
    argv: [file, ...args],
    cwd,
    env,
    stdin,
    takesInput,
    bubblewrap,
  } = spec;
  const given = stdin === undefined ? 'ignore' : Buffer.from(stdin);
  // execa takes any descriptor, though its types stop at 9.
  const output = outputFd as 9;
  const standard = [takesInput ? 'pipe' : given, output, output] as const;
  const doorway = bubblewrap?.allowHosts.length ? (['ipc'] as const) : [];
  const stdio: Options['stdio'] = bubblewrap ? [...standard, bubblewrap.seccomp, 'pipe', ...doorway] : standard;
  return execa(file, args, {
    cwd,
    env: { ...env, [MARKER]: id },
    extendEnv: false,
    stdio,
    serialization: 'json',
    detached: true,
    buffer: false,
    reject: false,
  });
}
