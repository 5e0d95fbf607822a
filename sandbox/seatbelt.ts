import { execa } from 'execa';
import { type Backend, PROBE_TIMEOUT_MS, refusal } from './backend.ts';
import { isFolder } from './host-paths.ts';
import type { Surroundings } from './layout.ts';
import type { Layout } from './mounts.ts';
import { seatbeltProfile } from './seatbelt-profile.ts';
import type { Launch } from './spec.ts';

/** Not from PATH, where a command might have put its own. */
const PROGRAM = '/usr/bin/sandbox-exec';

function argumentsFor(layout: Layout, argv: string[]): string[] {
  const { text, parameters } = seatbeltProfile(layout);
  return ['-p', text, ...Object.entries(parameters).map(([name, path]) => `-D${name}=${path}`), '--', ...argv];
}

/** The macOS sandbox. It has no mounts and no namespaces: no private /tmp, and no loopback of its own. */
export class Seatbelt implements Backend {
  readonly filtersNetwork = false;

  static async open(): Promise<Seatbelt> {
    const layout = { tmp: '/var/empty', writable: [], readable: [], hidden: [], revealed: [], frozen: [] };
    const options = { cwd: '/', extendEnv: false, timeout: PROBE_TIMEOUT_MS, reject: false };
    const run = await execa(PROGRAM, argumentsFor(layout, ['/bin/sh', '-c', 'exit 0']), options);
    if (run.exitCode === 0) return new Seatbelt();
    const cause = run.stderr || run.originalMessage || `it ended with ${run.signal ?? `exit code ${run.exitCode}`}`;
    throw refusal(`The sandbox cannot start with ${PROGRAM}: ${cause}`);
  }

  wrap(argv: Launch['argv'], cwd: string, { layout, env }: Surroundings): Launch {
    if (!isFolder(cwd)) throw new Error(`there is no folder ${cwd}`);
    return { argv: [PROGRAM, ...argumentsFor(layout, argv)], cwd, env: { ...env, TMPDIR: layout.tmp } };
  }
}
