import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { EventLog } from './events.ts';
import { afterTest, Scratch, until } from './scratch.ts';

export const PAWL = fileURLToPath(new URL('../../bin/pawl.js', import.meta.url));

/** A running command. `exited` resolves to it, with `code` set. */
class Command extends EventLog {
  stdout = '';
  stderr = '';

  constructor(file, args, options) {
    super();
    this.child = spawn(file, args, options);
    this.child.stdout.setEncoding('utf8').on('data', (text) => (this.stdout += text));
    this.child.stderr.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    createInterface(this.child.stdout).on(
      'line',
      (line) => line.startsWith('{"type"') && this.events.push(JSON.parse(line)),
    );
    this.exited = once(this.child, 'close').then(([code]) => Object.assign(this, { code }));
    afterTest(() => (this.child.kill('SIGKILL'), this.exited));
  }

  /** Waits for the end, and fails with the command's output unless it has this exit code. */
  async exit(code) {
    await this.exited;
    if (this.code !== code)
      throw new Error(`Exit ${this.code}, not ${code}.\n${this.stdout.slice(-1500)}\n${this.stderr.slice(-1500)}`);
    return this;
  }

  /** Signals the whole process group, as Ctrl-C does. */
  signalGroup(signal) {
    process.kill(-this.child.pid, signal);
    return this;
  }

  event(type) {
    return until(type, () => this.all(type)[0]);
  }
}

/** A scratch set-up in which the built `pawl` is run as a user would. Without TEMPORAL_ADDRESS, in local mode. */
export class Shell extends Scratch {
  constructor(model) {
    super(model);
    afterTest(
      () => this.processes().length && until('the end of every process', () => !this.processes().length, 10_000),
    );
  }

  /** Each command leads a process group, as in a terminal. */
  spawn(file, args, env) {
    return new Command(file, args, { cwd: this.workspace, env: { ...this.env, ...env }, detached: true });
  }

  pawl(args, env) {
    return this.spawn(process.execPath, [PAWL, ...args], env);
  }

  run(...flags) {
    return this.pawl(['run', '--json', ...flags, 'Do the task.']);
  }

  /** The ids of live processes that name this set-up's folder. */
  processes() {
    const names = (pid, file) => fs.readFileSync(`/proc/${pid}/${file}`, 'latin1').includes(this.root);
    return fs.readdirSync('/proc').filter((pid) => {
      try {
        return /^\d+$/.test(pid) && (names(pid, 'cmdline') || names(pid, 'environ'));
      } catch {
        return false;
      }
    });
  }
}
