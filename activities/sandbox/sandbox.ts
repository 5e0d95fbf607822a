import type { SandboxMode } from '../../protocol/sandbox.ts';
import type { Secrets } from '../../protocol/secrets.ts';
import type { Launch } from '../commands/spec.ts';
import { Bubblewrap } from './bubblewrap.ts';
import { commandEnvironment } from './environment.ts';
import { isFolder } from './host-paths.ts';
import { surroundingsOf } from './layout.ts';
import type { SandboxPolicy } from './policy.ts';

/** Turns a program and a policy into something that the supervisor can start. */
export class Sandbox {
  readonly #locateBwrap: () => Promise<string>;
  #backend: Promise<Bubblewrap> | undefined;

  constructor(bwrap: () => Promise<string>) {
    this.#locateBwrap = bwrap;
  }

  /** Throws a `Sandbox` failure, with the remedy, unless commands can run in this mode. */
  async probe(mode: SandboxMode): Promise<void> {
    if (mode !== 'danger-full-access') await this.#open();
  }

  async prepare(policy: SandboxPolicy, argv: Launch['argv'], cwd: string, secrets: Secrets): Promise<Launch> {
    const env = commandEnvironment(policy, secrets);
    // In the sandbox only bubblewrap can tell whether the folder exists: it may lie in the private /tmp.
    if (policy.mode !== 'danger-full-access') return (await this.#open()).wrap(argv, cwd, surroundingsOf(policy, env));
    if (!isFolder(cwd)) throw new Error(`there is no folder ${cwd}`);
    return { argv, cwd, env };
  }

  /** Remembers only a success, so that a repaired machine needs no new worker. */
  #open(): Promise<Bubblewrap> {
    this.#backend ??= Bubblewrap.open(this.#locateBwrap).catch((error: unknown) => {
      this.#backend = undefined;
      throw error;
    });
    return this.#backend;
  }
}
