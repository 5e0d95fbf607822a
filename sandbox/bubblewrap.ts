import { execa } from 'execa';
import { describeError } from '../protocol/errors.ts';
import { type Backend, PROBE_TIMEOUT_MS, refusal } from './backend.ts';
import { behindDoorway } from './doorway.ts';
import type { Surroundings } from './layout.ts';
import { mountArguments } from './mounts.ts';
import { isSupported, seccompFilter } from './seccomp.ts';
import { type Launch, SECCOMP_FD, STATUS_FD } from './spec.ts';

const ISOLATION = [
  ['--unshare-user', '--unshare-pid', '--unshare-ipc', '--unshare-net'],
  ['--new-session', '--die-with-parent'],
  ['--cap-drop', 'ALL'],
  ['--seccomp', String(SECCOMP_FD)],
  ['--json-status-fd', String(STATUS_FD)],
  // Kernel settings under /proc are guarded by their owner alone, so root could write them with no capability.
  process.getuid?.() === 0 ? ['--remount-ro', '/proc'] : [],
].flat();

const REMEDY = `bubblewrap needs unprivileged user namespaces.
- Ubuntu 24.04 and hosted CI runners restrict them with AppArmor: run \
"sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0", or give bwrap an AppArmor profile with "userns,".
- Docker blocks them by default: add "--security-opt seccomp=unconfined --security-opt apparmor=unconfined \
--security-opt systempaths=unconfined".`;

/** The Linux sandbox. */
export class Bubblewrap implements Backend {
  readonly filtersNetwork = true;
  readonly #program: string;
  readonly #seccomp: Uint8Array;

  private constructor(program: string, seccomp: Uint8Array) {
    this.#program = program;
    this.#seccomp = seccomp;
  }

  static async open(locate: () => Promise<string>): Promise<Bubblewrap> {
    const { platform, arch } = process;
    if (platform !== 'linux' || !isSupported(arch)) {
      throw refusal(`The sandbox needs Linux on x64 or arm64, or macOS, and this is ${platform} on ${arch}.`);
    }
    const program = await locate().catch((error: unknown) => {
      throw refusal(describeError(error));
    });
    const bubblewrap = new Bubblewrap(program, seccompFilter(arch));
    await bubblewrap.#tryOut();
    return bubblewrap;
  }

  wrap(argv: Launch['argv'], cwd: string, { layout, env, allowHosts }: Surroundings): Launch {
    const command = allowHosts.length > 0 ? behindDoorway(argv) : argv;
    return {
      argv: [this.#program, ...mountArguments(layout), ...ISOLATION, '--chdir', cwd, '--', ...command],
      cwd: '/',
      env,
      bubblewrap: { seccomp: this.#seccomp, allowHosts },
    };
  }

  async #tryOut(): Promise<void> {
    const mounts = ['--ro-bind', '/', '/', '--dev', '/dev', '--proc', '/proc'];
    const run = await execa(this.#program, [...mounts, ...ISOLATION, '--', '/bin/sh', '-c', 'exit 0'], {
      cwd: '/',
      env: {},
      extendEnv: false,
      stdio: ['ignore', 'ignore', 'pipe', this.#seccomp, 'pipe'],
      timeout: PROBE_TIMEOUT_MS,
      reject: false,
    });
    if (run.exitCode === 0) return;
    const cause = run.stderr || run.originalMessage || `it ended with ${run.signal ?? `exit code ${run.exitCode}`}`;
    throw refusal(`The sandbox cannot start with ${this.#program}: ${cause}`, REMEDY);
  }
}
