import { fork, type ChildProcess } from 'node:child_process';
import { builtFile } from '../sandbox/index.ts';

interface Program {
  file: string;
  args: string[];
  cwd: string;
  /** The whole environment. */
  env: NodeJS.ProcessEnv;
  input?: Buffer;
  timeoutMs: number;
  /** The program is stopped, without a failure, once it has printed this much. */
  maxBytes: number;
}

export interface Failure {
  message: string;
  /** Undefined if the program did not start, or was killed. */
  exitCode?: number;
  timedOut: boolean;
}

interface Ended {
  stdout: Buffer;
  failure: Failure | null;
}

export type Request = Program & { id: number };
export type Answer = Ended & { id: number };

class Launcher {
  readonly #child: ChildProcess;
  readonly #waiting = new Map<number, (ended: Ended) => void>();
  #lastId = 0;

  constructor() {
    this.#child = fork(builtFile('bin/launcher-process.js'), {
      cwd: '/',
      env: {},
      execArgv: ['--max-semi-space-size=1'],
      // Its own session, so that Ctrl-C does not cost the turn its last diff.
      detached: true,
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    const failAll = () => {
      const failure = { message: 'the process that started it has died', timedOut: false };
      for (const id of this.#waiting.keys()) this.#settle({ id, stdout: Buffer.alloc(0), failure });
    };
    this.#child.on('message', (answer: Answer) => this.#settle(answer));
    this.#child.on('error', failAll).on('disconnect', failAll).unref();
  }

  get isOpen(): boolean {
    return this.#child.connected;
  }

  run(program: Program): Promise<Ended> {
    const id = ++this.#lastId;
    return new Promise((resolve) => {
      this.#waiting.set(id, resolve);
      this.#child.channel?.ref();
      if (this.isOpen) this.#child.send({ ...program, id } satisfies Request);
    });
  }

  #settle({ id, ...ended }: Answer): void {
    this.#waiting.get(id)?.(ended);
    this.#waiting.delete(id);
    // An idle launcher does not keep this process alive, and ends with it.
    if (!this.#waiting.size) this.#child.channel?.unref();
  }
}

let launcher: Launcher | undefined;

/** Runs a program from a small process, since forking a worker stalls all its turns for longer than git takes. */
export function launch(program: Program): Promise<Ended> {
  if (!launcher?.isOpen) launcher = new Launcher();
  return launcher.run(program);
}
