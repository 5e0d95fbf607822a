import { failure } from '../protocol/errors.ts';
import type { SandboxMode } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import type { Backend } from './backend.ts';
import { Bubblewrap } from './bubblewrap.ts';
import { commandEnvironment } from './environment.ts';
import { isFolder } from './host-paths.ts';
import { surroundingsOf } from './layout.ts';
import type { SandboxPolicy } from './policy.ts';
import { Seatbelt } from './seatbelt.ts';
import type { Launch } from './spec.ts';

/** Turns a program and a policy into something that the supervisor can start. */
export class Sandbox {
  readonly #locateBwrap: () => Promise<string>;
  #backend: Promise<Backend> | undefined;

  constructor(bwrap: () => Promise<string>) {
    this.#locateBwrap = bwrap;
  }

  /** Throws a `Sandbox` failure, with the remedy, unless commands can run in this mode. */
  async probe(mode: SandboxMode, allowHosts: string[] = []): Promise<void> {
    if (mode !== 'danger-full-access') await this.#backendFor(allowHosts);
  }

  async prepare(policy: SandboxPolicy, argv: Launch['argv'], cwd: string, secrets: Secrets): Promise<Launch> {
    const env = commandEnvironment(policy, secrets);
    // In the sandbox only bubblewrap can tell whether the folder exists: it may lie in the private /tmp.
    if (policy.mode !== 'danger-full-access') {
      const backend = await this.#backendFor(policy.allowHosts ?? []);
      const surroundings = surroundingsOf(policy, env);
      return { ...backend.wrap(argv, cwd, surroundings), strays: surroundings.strays };
    }
    if (!isFolder(cwd)) throw new Error(`there is no folder ${cwd}`);
    return { argv, cwd, env };
  }

  async #backendFor(allowHosts: string[]): Promise<Backend> {
    const backend = await this.#open();
    if (backend.filtersNetwork || allowHosts.length === 0) return backend;
    throw failure('Sandbox', 'sandbox.allow_hosts works only on Linux. Remove it, or run this turn on a Linux worker.');
  }

  /** Remembers only a success, so that a repaired machine needs no new worker. */
  #open(): Promise<Backend> {
    const open = () => (process.platform === 'darwin' ? Seatbelt.open() : Bubblewrap.open(this.#locateBwrap));
    this.#backend ??= open().catch((error: unknown) => {
      this.#backend = undefined;
      throw error;
    });
    return this.#backend;
  }
}
