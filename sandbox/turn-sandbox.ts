// One run of a turn's sandbox in the supervisor process: its commands, and what they have left running.
import { mkdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { Secrets } from '../protocol/secrets.ts';
import { oneLine } from '../protocol/text.ts';
import { BackgroundLog } from './background-log.ts';
import { Command, removeAll, type Runner } from './command.ts';
import { HostRunner } from './host-runner.ts';
import { LimitWatch } from './limit-watch.ts';
import type { CommandSpec, Interruption, Progress, Report, SandboxSpec } from './messages.ts';
import { NamespaceRunner } from './namespace-runner.ts';
import { killTree, stopTree, terminateTree, type CommandProcess } from './processes.ts';
import { ProxyRouter } from './proxy-router.ts';

const MOST_CLOSED_LOGS = 32;

export class TurnSandbox {
  readonly spec: SandboxSpec;
  /** Settles, with the reason, once all of its processes are gone. */
  readonly ended: Promise<Interruption>;
  #askToStop: (why: Interruption) => void = () => {};
  #stoppedFor: Interruption | undefined;
  readonly #id: string;
  readonly #report: (report: Report) => void;
  readonly #runner: Runner;
  readonly #limits: LimitWatch;
  /** Shared, so that a key that is learned later is also kept out of what earlier commands go on printing. */
  readonly #secrets = new Secrets();
  readonly #running = new Map<number, Command>();
  /** The start of each command's text. */
  readonly #titles: string[] = [];
  readonly #logs = new Set<BackgroundLog>();
  readonly #removeOnExit = new Set<string>();
  #proxy: ProxyRouter | undefined;

  /** Throws if nothing could be started. */
  constructor(id: string, spec: SandboxSpec, report: (report: Report) => void) {
    this.#id = id;
    this.spec = spec;
    this.#report = report;
    mkdirSync(spec.folder, { recursive: true, mode: 0o700 });
    this.#limits = new LimitWatch(spec.limits, {
      processes: () => this.processes(),
      running: () => [...this.#running.keys()],
      kill: (number, reason) => this.kill(number, reason),
    });
    let firstPid: number | undefined;
    this.#runner = spec.namespace
      ? new NamespaceRunner(
          id,
          spec.folder,
          { ...spec.namespace, argv: this.#limits.confine(spec.namespace.argv) },
          {
            onInit: (pid) => report({ type: 'spawned', id, pid: (firstPid = pid) }),
            onProxySocket: (socket, init) =>
              (this.#proxy = new ProxyRouter(socket, init, () => this.processes(), spec.upstream)),
          },
        )
      : new HostRunner(id, spec.folder);
    this.ended = new Promise<Interruption>((resolve) => (this.#askToStop = resolve)).then((why) => this.#end(why));
    this.#runner.ready.then(
      () => {
        if (firstPid) this.#limits.disk.addTmpfs(`/proc/${firstPid}/root/dev`);
        report({ type: 'opened', id });
      },
      () => {},
    );
    void this.#runner.died.then((reason) => this.stop({ type: 'killed', reason }));
  }

  /** Set from the moment that it takes no more commands. */
  get stoppedFor(): Interruption | undefined {
    return this.#stoppedFor;
  }

  start(id: string, spec: CommandSpec, expiresAt: number): Command {
    const number = this.#titles.push(oneLine(spec.title ?? spec.argv.join(' '), 80));
    for (const secret of spec.secrets) this.#secrets.add(secret);
    for (const file of spec.removeOnExit ?? []) this.#removeOnExit.add(file);
    for (const log of this.#logs) log.flush();
    this.#limits.wake();
    const argv = this.spec.namespace ? spec.argv : this.#limits.confine(spec.argv);
    const venue = {
      secrets: this.#secrets,
      spawn: () => this.#runner.spawn(number, { ...spec, argv }, (pid) => this.#report({ type: 'spawned', id, pid })),
      settle: () => this.#limits.settle(number),
      openLog: () => this.#openLog(number),
      takeBlocks: this.#proxy?.admit(number, spec.allowHosts ?? [], spec.grantedHosts),
    };
    const onProgress = (progress: Progress) => this.#report({ type: 'progress', id, progress });
    const command = new Command(spec, venue, expiresAt, onProgress);
    this.#running.set(number, command);
    void command.result.then(() => this.#running.delete(number));
    return command;
  }

  /** Each with the host's id for it, and the number of the command that it came from. Empty on a system without /proc. */
  processes(): CommandProcess[] {
    return this.#runner.processes();
  }

  get hasProcesses(): boolean {
    return this.#runner.tree.signal(0);
  }

  /** Whether the command with this number has yet to exit. If not, its processes are in the background. */
  isRunning(number: number): boolean {
    return this.#running.has(number);
  }

  /**
   * Kills all that one command started, and waits until it is gone. `reason` completes "It was killed because ...". The
   * model reads it in the command's result, or, if the command had exited, in that of the next one.
   */
  async kill(number: number, reason: string): Promise<void> {
    const command = this.#running.get(number);
    command?.interrupt({ type: 'killed', reason });
    if ((await command?.result)?.end.type === 'killed') return;
    const tree = this.#runner.treeOf(number);
    if (!tree.signal(0)) return;
    const title = this.#titles[number - 1];
    const what = title === undefined ? 'Background processes' : `The background processes of \`${title}\``;
    this.#report({
      type: 'notice',
      id: this.#id,
      text: this.#secrets.redact(`${what} were killed because ${reason}.`),
    });
    await stopTree(tree);
  }

  async cover(paths: string[]): Promise<boolean> {
    return (await this.#runner.cover?.(paths)) ?? false;
  }

  /** `why` is the end of the commands that still run. */
  stop(why: Interruption): void {
    this.#stoppedFor ??= why;
    this.#limits.stop();
    for (const command of this.#running.values()) command.interrupt(why);
    this.#askToStop(why);
  }

  async #end(why: Interruption): Promise<Interruption> {
    const hadProcesses = await terminateTree(this.#runner.tree);
    await this.#runner.close();
    if (hadProcesses) await killTree(this.#runner.tree);
    await Promise.all(Array.from(this.#running.values(), ({ result }) => result));
    this.#proxy?.close();
    this.#limits.release();
    for (const log of this.#logs) log.remove();
    await removeAll(this.#removeOnExit);
    await rm(this.spec.folder, { recursive: true, force: true }).catch(() => {});
    return why;
  }

  #openLog(number: number): BackgroundLog {
    for (const old of [...this.#logs].filter(({ isOpen }) => !isOpen).slice(0, -MOST_CLOSED_LOGS)) {
      old.remove();
      this.#logs.delete(old);
    }
    const name = `${number}.log`;
    const log = new BackgroundLog(join(this.spec.folder, name), join(this.#runner.shownFolder, name));
    this.#logs.add(log);
    return log;
  }
}
