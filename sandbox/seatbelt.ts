import { tryOut, type Backend, type Confinement, type Layout } from './backend.ts';
import type { Argv, Launch } from './messages.ts';
import { isWithin, lineage, requireFolder } from './paths.ts';

/** Not from PATH, where a command might have put its own. */
const PROGRAM = '/usr/bin/sandbox-exec';

/** The macOS sandbox. It has no mounts and no namespaces: no private /tmp, and no loopback of its own. */
export class Seatbelt implements Backend {
  readonly filtersNetwork = false;

  static async open(): Promise<Seatbelt> {
    const layout = { tmp: '/var/empty', writable: [], readable: [], hidden: [], revealed: [], frozen: [] };
    await tryOut(sandboxExec(layout));
    return new Seatbelt();
  }

  allowsUnixSockets(): boolean {
    return false;
  }

  wrap(argv: Argv, cwd: string, { layout, env, logFolder }: Confinement): Launch {
    requireFolder(cwd);
    const readable = logFolder ? [...layout.readable, logFolder] : layout.readable;
    return { argv: [...sandboxExec({ ...layout, readable }), ...argv], cwd, env: { ...env, TMPDIR: layout.tmp } };
  }
}

/** What comes before the command. */
function sandboxExec(layout: Layout): Argv {
  const { text, parameters } = seatbeltProfile(layout);
  return [PROGRAM, '-p', text, ...Object.entries(parameters).map(([name, path]) => `-D${name}=${path}`), '--'];
}

/** Paths travel as parameters, so that no name can be read as part of the profile. */
interface Profile {
  text: string;
  parameters: Record<string, string>;
}

// No rule opens the network: on macOS, loopback and Unix sockets are the host's. Nor are all sysctls readable, because
// `kern.procargs2` holds the worker's environment.
const BASE = `(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.maxfilesperproc" "kern.ngroups" "kern.usrstack64" "kern.version"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow ipc-posix-sem pseudo-tty)
(allow file-read*)
(allow file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx") (subpath "/dev/fd"))`;

/** The `sandbox-exec` profile for a layout. The last rule that matches wins, so deeper paths come later. */
export function seatbeltProfile(layout: Layout): Profile {
  const writable = [layout.tmp, ...layout.writable];
  const rules = (paths: string[], action: string, filter = 'subpath') =>
    [...new Set(paths)].map((path) => ({ path, action, filter }));
  const above = (paths: string[]) => paths.flatMap((path) => lineage(path).slice(1));
  const isIn = (folders: string[]) => (path: string) => folders.some((folder) => isWithin(folder, path));
  const visible = [...layout.revealed.filter((path) => !layout.hidden.includes(path)), ...layout.readable];

  const byDepth = [
    ...rules(layout.hidden, 'deny file-read* file-write*'),
    ...rules(visible, 'allow file-read*'),
    ...rules(writable, 'allow file-read* file-write*'),
    ...rules(layout.frozen, 'deny file-write*'),
  ].sort((a, b) => a.path.length - b.path.length);
  const all = [
    ...byDepth,
    // A path is resolved through the hidden folders above it.
    ...rules(above([...visible, ...writable]).filter(isIn(layout.hidden)), 'allow file-read-metadata', 'literal'),
    // Rules go by name, so renaming a folder would free what lies in it.
    ...rules(above([...layout.hidden, ...layout.frozen]).filter(isIn(writable)), 'deny file-write-unlink', 'literal'),
  ];
  return {
    text: [BASE, ...all.map(({ action, filter }, index) => `(${action} (${filter} (param "P${index}")))`)].join('\n'),
    parameters: Object.fromEntries(all.map(({ path }, index) => [`P${index}`, path])),
  };
}
