import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { until } from './time.js';

const file = (name) => fileURLToPath(new URL(name, import.meta.url));
const COMMAND = ['--import', file('preload.js'), file('../dist/cli/main.js'), 'worker', '--grace', '1s'];

/** A PAWL_HOME and its worker process, which is started again whenever it ends, as a service manager would. */
export class Host {
  isReady = false;
  /** How workers ended that were up, other than as a fault told them to. */
  unaskedExits = [];
  /** The id in PAWL_HOME, by process: it changes when the disk is deleted. */
  ids = new Map();
  #child;
  #exited;
  #expectedEnd;
  #isClosed = false;
  #downtime;

  constructor(name, root, env) {
    this.name = name;
    this.home = path.join(root, 'hosts', name);
    this.log = path.join(root, 'evidence', `${name}.log`);
    void this.#keepRunning({ ...env, PAWL_HOME: this.home });
  }

  get id() {
    return this.ids.get(this.#child.pid);
  }

  async #keepRunning(env) {
    while (!this.#isClosed) {
      const child = (this.#child = spawn(process.execPath, COMMAND, { env, stdio: ['ignore', 'pipe', 'pipe'] }));
      this.#expectedEnd = undefined;
      for (const input of [child.stdout, child.stderr]) createInterface(input).on('line', (line) => this.#hear(line));
      const [code, signal] = await (this.#exited = once(child, 'exit'));
      // A worker refuses to start while a server is away, so only one that was up counts.
      const end = code ?? signal;
      if (this.isReady && end !== this.#expectedEnd) this.unaskedExits.push({ pid: child.pid, end });
      this.isReady = false;
      await sleep(200);
      await this.#downtime;
    }
  }

  #hear(line) {
    if (this.#isClosed) return;
    fs.appendFileSync(this.log, `${line}\n`);
    if (!line.includes('"worker ready"') || this.#child.exitCode !== null || this.#child.signalCode) return;
    this.ids.set(this.#child.pid, fs.readFileSync(path.join(this.home, 'host-id'), 'utf8').trim());
    this.isReady = true;
  }

  ready() {
    return until(`the worker of ${this.name} (see ${this.log})`, () => this.isReady);
  }

  /** Ends the worker, and keeps the host down until `whileDown` is done. Gives the exit code, or else the signal. */
  async end(signal, whileDown) {
    this.#expectedEnd = signal === 'SIGTERM' ? 0 : signal;
    this.#child.kill(signal);
    const exited = this.#exited;
    await (this.#downtime = exited.then(whileDown));
    const [code, endedBy] = await exited;
    return code ?? endedBy;
  }

  /** True if the same process was there to be thawed. */
  async freeze(ms) {
    const child = this.#child;
    child.kill('SIGSTOP');
    await sleep(ms);
    return child.kill('SIGCONT');
  }

  close() {
    this.#isClosed = true;
    return this.end('SIGKILL');
  }
}
