// The worker's side of one turn's sandbox: starts it for the first command, and anew when it has been lost.
import { createHash, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { formatDuration } from '../protocol/duration.ts';
import { proxyOptions } from '../protocol/network.ts';
import { oneLine, tailOf } from '../protocol/text.ts';
import type { NamespacePlan } from './backend.ts';
import { watchSpecOf } from './limits.ts';
import type { Argv, CommandResult, CommandSpec, Interruption, Launch } from './messages.ts';
import { startFolderOf, type SandboxPolicy } from './policy.ts';
import type { OpenSandbox, Supervisor } from './supervisor.ts';

const START_TIMEOUT_MS = 300_000;
const START_OUTPUT_BYTES = 2000;
const MOST_ATTEMPTS = 3;
const MOST_NOTICES = 10;

/** What a policy means on this host at this moment. */
export interface Prepared {
  launchOf: (argv: Argv, cwd: string) => Launch & Pick<CommandSpec, 'secrets'>;
  namespace?: NamespacePlan;
}

interface Run {
  supervisor: Supervisor;
  sandbox: OpenSandbox;
  /** The keys of the mounts that it has. */
  mounted: Set<string>;
}

/** Commands share a sandbox if they agree in all of this, as those of one turn do. */
export const keyOf = ({ id, mode, workspace, tmp, unixSockets }: SandboxPolicy): string =>
  JSON.stringify([id, mode, workspace, tmp, unixSockets]);

/** Holds a sandbox's pipes and logs. It lasts until the turn ends, and so tells a later worker that there was one. */
export const folderOf = (policy: SandboxPolicy): string =>
  `${policy.tmp}-${createHash('sha256').update(keyOf(policy)).digest('hex').slice(0, 12)}`;

export class SandboxHandle {
  /** What the model has yet to be told. */
  notices: string[] = [];
  readonly #folder: string;
  readonly #supervisor: () => Supervisor;
  #run: Run | undefined;
  /** Why the last sandbox that ran a command is gone. */
  #lostBecause: string | undefined;
  #queue: Promise<unknown> = Promise.resolve();
  #isOver = false;

  constructor(policy: SandboxPolicy, supervisor: () => Supervisor) {
    this.#folder = folderOf(policy);
    this.#supervisor = supervisor;
    if (existsSync(this.#folder)) this.#lostBecause = 'its worker was restarted';
  }

  get isOpen(): boolean {
    return this.#run?.sandbox.isOpen === true;
  }

  /** A sandbox that is fit for the next command. Rejects if there can be none. */
  ready(policy: SandboxPolicy, prepare: () => Prepared): Promise<Run & Prepared> {
    const turn = this.#queue.then(async () => {
      const prepared = prepare();
      if (this.#run && (await this.#keepsUp(this.#run, prepared.namespace))) return { ...this.#run, ...prepared };
      await this.suspend('files that it must protect had changed');
      return this.#open(policy, prepared, prepare);
    });
    this.#queue = turn.catch(() => {});
    return turn;
  }

  async hasProcesses(): Promise<boolean> {
    return (await this.#run?.sandbox.hasProcesses()) ?? false;
  }

  /** Ends its processes. The next command starts it anew, and `reason` completes "It was stopped because ...". */
  async suspend(reason: string): Promise<void> {
    await this.#run?.sandbox.stop({ type: 'killed', reason });
  }

  async stop(): Promise<void> {
    this.#isOver = true;
    await this.#run?.sandbox.stop({ type: 'stopped' });
    await this.#queue;
    await rm(this.#folder, { recursive: true, force: true }).catch(() => {});
  }

  /**
   * Mounts are made once, but a credential may appear later, and a file that the host replaces sheds its mount. What is
   * only to be hidden is covered from outside. For anything else the sandbox must start anew.
   */
  async #keepsUp({ sandbox, mounted }: Run, plan: NamespacePlan | undefined): Promise<boolean> {
    const missing = plan?.mounts.filter(({ key }) => !mounted.has(key)) ?? [];
    if (missing.length === 0 || !sandbox.isOpen) return sandbox.isOpen;
    if (!missing.every(({ hides }) => hides) || !(await sandbox.cover(missing.map(({ path }) => path)))) return false;
    for (const { key } of missing) mounted.add(key);
    return true;
  }

  async #open(
    policy: SandboxPolicy,
    prepared: Prepared,
    prepare: () => Prepared,
    attempt = 1,
  ): Promise<Run & Prepared> {
    if (this.#isOver) throw new Error('its turn has ended');
    const [id, supervisor] = [randomUUID(), this.#supervisor()];
    const folder = join(this.#folder, id);
    const spec = {
      folder,
      namespace: prepared.namespace?.specFor(folder),
      limits: watchSpecOf(policy),
      upstream: proxyOptions(process.env),
    };
    const sandbox = supervisor.open(id, spec, (notice) => this.#tell(notice));
    const run = (this.#run = {
      supervisor,
      sandbox,
      mounted: new Set(prepared.namespace?.mounts.map(({ key }) => key)),
    });

    const failure = await Promise.race([sandbox.opened, sandbox.ended]);
    if (failure) {
      // A path may have gone between the plan and its mount.
      if (failure.type === 'killed' && attempt < MOST_ATTEMPTS)
        return this.#open(policy, prepare(), prepare, attempt + 1);
      throw new Error(`its sandbox could not start: ${reasonOf(failure)}`);
    }
    if (this.#lostBecause) {
      const again = policy.start ? " The environment's start command was run again." : '';
      this.#tell(
        `The sandbox was started anew, because ${this.#lostBecause}. Background processes and sessions of earlier commands are gone; files are kept.${again}`,
      );
    }
    void sandbox.ended.then((end) => (this.#lostBecause = reasonOf(end)));
    if (policy.start) await this.#runStart(run, prepared, policy, policy.start);
    return { ...run, ...prepared };
  }

  async #runStart({ supervisor, sandbox }: Run, { launchOf }: Prepared, policy: SandboxPolicy, start: string) {
    const launch = launchOf(['bash', '-c', '--', start], startFolderOf(policy));
    const options = {
      sandboxId: sandbox.id,
      title: start,
      timeoutMs: START_TIMEOUT_MS,
      maxOutputBytes: START_OUTPUT_BYTES,
    };
    const { end, output, backgroundLog } = await supervisor.start({ ...launch, ...options }, {}).result;
    const problem = problemOf(end);
    const name = `The environment's start command (${oneLine(start, 200)})`;
    if (problem)
      this.#tell(`${name} failed: ${problem}. Its output: ${JSON.stringify(tailOf(output, START_OUTPUT_BYTES))}`);
    else if (backgroundLog) this.#tell(`${name} has left processes running, whose output goes to ${backgroundLog}.`);
  }

  #tell(notice: string): void {
    this.notices = [...this.notices.filter((other) => other !== notice), notice].slice(-MOST_NOTICES);
  }
}

function reasonOf(end: Interruption): string {
  if (end.type === 'killed') return end.reason;
  return end.type === 'leaseLapsed' ? 'its worker had stopped responding' : 'it had been stopped';
}

function problemOf(end: CommandResult['end']): string | undefined {
  if (end.type === 'exited') return end.exitCode === 0 ? undefined : `it exited with code ${end.exitCode}`;
  if (end.type === 'timedOut') return `it was killed after ${formatDuration(START_TIMEOUT_MS)}`;
  return end.type === 'notStarted' ? end.cause : reasonOf(end);
}
