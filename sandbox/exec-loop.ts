// The first process of a bubblewrap sandbox, which starts its commands, and the supervisor's end of the talk with it.
//
// It is bash, reading its script from the supervisor: small, and a reaper of orphans. As PID 1 it takes no signal from
// inside. It runs from a copy that nobody may read, for which the kernel refuses ptrace and /proc/1/{mem,fd}, so no
// command can speak in its name. It is each command's own parent, so there is no waiting process to kill either.
import { closeSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { shellQuoted } from '../protocol/text.ts';
import type { Spawned } from './command.ts';
import { CONTROL_FOLDER, type CommandSpec } from './messages.ts';
import { makeFifos, openFifo } from './pipes.ts';

// `set -m` gives each command a process group, and keeps bash from starting it with SIGINT ignored. SIGINT is the one
// signal that bash would handle, and so the one that the kernel would let through.
const SCRIPT = `set -m; trap '' INT; exec 2>/dev/null
launch() { # number, mark, input, output, folder, program and arguments
  (
    trap - INT
    ulimit -Sx "$2"
    cd -- "$5" || set -- "$1" "$2" "$3" "$4" ''
    unset OLDPWD pids
    export "\${environment[@]}"
    exec 3>&1 <"$3" >"$4" 2>&1
    if [[ $5 ]] && hash -- "$6" 2>/dev/null; then
      echo "started $1 $BASHPID" >&3
      shift 5
      exec 3>&-
      exec -- "$@"
    fi
    if [[ $5 ]]; then echo "missing $1" >&3; else echo "astray $1" >&3; fi
  ) &
  pids[$1]=$!
}
reap() {
  local number
  # Under load bash can miss a SIGCHLD. The child then stays a zombie, which looks alive, until the next one.
  kill -s CHLD $$
  for number in "\${!pids[@]}"; do
    kill -0 "\${pids[number]}" && continue
    wait "\${pids[number]}"
    echo "exited $number $?"
    unset 'pids[number]'
  done
}
echo ready
`;

/** bash cannot wait for its input and its children at once, so it is asked: at the end of an output, and now and then. */
const FIRST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 200;
/** A loop that takes this long to start a command has been broken by one. */
const STUCK_MS = 30_000;
const KILLED = 137;

type Listener = (event: string, value: number) => void;

export class ExecLoop {
  /** Settles if it comes to run. */
  readonly ready: Promise<void>;
  readonly #requests: Writable;
  readonly #folder: string;
  readonly #onStuck: () => void;
  readonly #listeners = new Map<number, Listener>();
  readonly #fifos: string[] = [];
  #environment = '';
  #isOver = false;

  /** `folder` is the host's path of `CONTROL_FOLDER`. */
  constructor(requests: Writable, reports: Readable, folder: string, onStuck: () => void) {
    this.#requests = requests.on('error', () => {});
    this.#folder = folder;
    this.#onStuck = onStuck;
    requests.write(SCRIPT);
    this.ready = new Promise((resolve) => {
      const lines = createInterface({ input: reports }).on('error', () => {});
      lines.on('line', (line) => {
        const [event = '', number, value] = line.split(' ');
        if (event === 'ready') resolve();
        else this.#listeners.get(Number(number))?.(event, Number(value));
      });
    });
  }

  /** `group` is the command's process group, as the sandbox numbers it. */
  async launch(number: number, mark: number, spec: CommandSpec): Promise<Omit<Spawned, 'tree'> & { group?: number }> {
    if (this.#isOver) throw new Error('its sandbox has ended');
    const request = this.#environmentOf(spec);
    const stdout = this.#takeFifo();
    const stdin = spec.takesInput || spec.stdin !== undefined ? this.#takeFifo() : undefined;
    const output = new Socket({ fd: stdout.readFd, writable: false });
    const input = stdin ? new Socket({ fd: stdin.writeFd, readable: false }) : null;

    let onExit: (exitCode: number) => void;
    const exit: Spawned['exit'] = new Promise((resolve) => {
      onExit = (exitCode) => resolve({ type: 'exited', exitCode });
    });
    const firstReport = new Promise<[string, number]>((resolve) => {
      this.#listeners.set(number, (event, value) => {
        resolve([event, value]);
        if (event !== 'exited') return;
        this.#listeners.delete(number);
        onExit(value);
      });
    });
    const words = [stdin?.shownPath ?? '/dev/null', stdout.shownPath, spec.cwd, ...request.prefix, ...spec.argv];
    if (request.line !== this.#environment) this.#requests.write((this.#environment = request.line));
    this.#requests.write(`launch ${number} ${mark} ${words.map(shellQuoted).join(' ')}\n`);
    this.#askUntil(exit, output);

    const stuck = setTimeout(this.#onStuck, STUCK_MS);
    const [event, value] = await firstReport;
    clearTimeout(stuck);
    // Held until the command has opened its own ends, so that neither side sees the other as gone.
    closeSync(stdout.writeFd);
    if (stdin) closeSync(stdin.readFd);
    for (const fifo of [stdout, stdin]) if (fifo) rmSync(fifo.path, { force: true });
    if (event === 'started' || event === 'exited') {
      return { input, output, exit, group: event === 'started' ? value : undefined };
    }
    for (const stream of [input, output]) stream?.destroy();
    throw new Error(event === 'astray' ? `there is no folder ${spec.cwd}` : `there is no ${spec.argv[0]} on PATH`);
  }

  /** Reaches a process that forks and exits faster than any scan can follow. */
  killGroup(group: number): void {
    this.#requests.write(`kill -s KILL -- -${group}\n`);
  }

  /** The loop has died, and the kernel has killed all that it started. */
  end(): void {
    this.#isOver = true;
    for (const listener of this.#listeners.values()) listener('exited', KILLED);
  }

  /** Variables are exported, since arguments would show them to the host. `env` is for names that bash refuses. */
  #environmentOf({ env, argv, cwd }: CommandSpec): { line: string; prefix: string[] } {
    const all = Object.entries(env).map(([name, value]) => `${name}=${value}`);
    if ([...all, ...argv, cwd].some((word) => word.includes('\0'))) throw new Error('it holds a NUL character');
    const odd = all.filter((entry) => !/^[a-z_]\w*=/i.test(entry));
    const plain = all.filter((entry) => !odd.includes(entry));
    return { line: `environment=(${plain.map(shellQuoted).join(' ')})\n`, prefix: odd.length ? ['env', ...odd] : [] };
  }

  #takeFifo() {
    if (this.#fifos.length === 0) this.#fifos.push(...makeFifos(this.#folder));
    const name = this.#fifos.pop() ?? '';
    const path = join(this.#folder, name);
    return { ...openFifo(path), path, shownPath: join(CONTROL_FOLDER, name) };
  }

  #askUntil(exit: Promise<unknown>, output: Readable): void {
    const ask = (nextMs: number) => {
      clearTimeout(timer);
      this.#requests.write('reap\n');
      timer = setTimeout(ask, nextMs, Math.min(nextMs * 1.25 + 0.5, LONGEST_PAUSE_MS));
    };
    let timer = setTimeout(() => ask(FIRST_PAUSE_MS), FIRST_PAUSE_MS);
    const onEnd = () => ask(1);
    output.once('end', onEnd);
    void exit.then(() => (clearTimeout(timer), output.off('end', onEnd)));
  }
}
