import { existsSync, statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { describeError } from '../protocol/errors.ts';
import { refusal, tryOut, type Backend, type Confinement, type NamespacePlan } from './backend.ts';
import { passwdMount } from './jvm.ts';
import { CONTROL_FOLDER, INIT_FD, MOUNTS_FD, SECCOMP_FD, STATUS_FD, type Argv, type Launch } from './messages.ts';
import { mountArguments, planMounts, type Mount, type SocketGuard } from './mounts.ts';
import { withProxySocket } from './proxy-socket.ts';
import { isSupported, seccompFilter, type Architecture } from './seccomp.ts';
import { USER_ARGUMENTS } from './user.ts';

/** A copy of bash that can be run and not read. See exec-loop.ts. */
const INIT = '/dev/pawl-init';

const ISOLATION = [
  ['--unshare-user', '--unshare-pid', '--unshare-ipc', '--unshare-net'],
  ['--as-pid-1', '--new-session', '--die-with-parent'],
  ['--cap-drop', 'ALL'],
  USER_ARGUMENTS,
  ['--seccomp', String(SECCOMP_FD)],
  ['--json-status-fd', String(STATUS_FD)],
  // Kernel settings under /proc are guarded by their owner alone, so root could write them with no capability.
  process.getuid?.() === 0 ? ['--remount-ro', '/proc'] : [],
].flat();

const loopArguments = (folder: string) =>
  [
    ['--ro-bind', folder, CONTROL_FOLDER],
    ['--perms', '0111', '--ro-bind-data', String(INIT_FD), INIT],
    ['--chdir', '/'],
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
  readonly #arch: Architecture;
  readonly #hasOverlays: boolean;

  private constructor(program: string, arch: Architecture, hasOverlays: boolean) {
    this.#program = program;
    this.#arch = arch;
    this.#hasOverlays = hasOverlays;
  }

  static async open(locate: () => Promise<string>): Promise<Bubblewrap> {
    const { platform, arch } = process;
    if (platform !== 'linux' || !isSupported(arch)) {
      throw refusal(`The sandbox needs Linux on x64 or arm64, or macOS, and this is ${platform} on ${arch}.`);
    }
    const program = await locate().catch((error: unknown) => {
      throw refusal(describeError(error));
    });
    const tryWith = async (guard: SocketGuard) => {
      const layout = { tmp: '/tmp', writable: [], readable: [], hidden: [], revealed: [], frozen: [] };
      const mounts = mountArguments(planMounts(layout, guard), layout.tmp, guard);
      await tryOut([program, ...mounts, ...ISOLATION, '--'], [seccompFilter(arch), 'pipe'], REMEDY);
      return new Bubblewrap(program, arch, guard === 'overlay');
    };
    // Overlays need bubblewrap 0.11, Linux 5.11, and file systems that can be their layers.
    return tryWith('overlay').catch(() => tryWith('refuse'));
  }

  allowsUnixSockets(setting: boolean | undefined): boolean {
    return setting ?? this.#hasOverlays;
  }

  /** The exec loop is already inside. Only it can tell whether `cwd` exists, which may lie in the private /tmp. */
  wrap(argv: Argv, cwd: string, { env }: Confinement): Launch {
    return { argv, cwd, env };
  }

  plan({ layout, env, hasProxy = false, unixSockets }: Confinement): NamespacePlan {
    const allowsUnix = this.allowsUnixSockets(unixSockets);
    const guard = !allowsUnix ? 'refuse' : this.#hasOverlays ? 'overlay' : 'cover';
    const mounts = planMounts(layout, guard);
    const loop: Argv = [INIT, '--norc', '--noprofile', '-s'];
    return {
      mounts: mounts.map((mount) => ({ path: mount.path, hides: mount.type === 'hide', key: keyOf(mount) })),
      specFor: (folder) => ({
        argv: [
          this.#program,
          '--args',
          String(MOUNTS_FD),
          ...ISOLATION,
          '--',
          ...(hasProxy ? withProxySocket(loop) : loop),
        ],
        mounts: [
          ...mountArguments(mounts, layout.tmp, guard),
          ...passwdMount(env.HOME, folder, layout.hidden),
          ...loopArguments(folder),
        ],
        seccomp: seccompFilter(this.#arch, allowsUnix),
        shell: findBash(),
        hasProxy,
      }),
    };
  }
}

/** Without statx, Node gives the time of the last change as that of birth, also in /proc, which has none. */
const hasBirthTimes = statSync('/proc/version', { throwIfNoEntry: false })?.birthtimeMs === 0;

/** A mount is on a file and not on its name, so it is lost when the host puts another file there. */
function keyOf({ type, path }: Mount): string {
  const isOnFile = type === 'hide' || type === 'read' || type === 'write';
  const stats = isOnFile ? statSync(path, { throwIfNoEntry: false, bigint: true }) : undefined;
  // An inode's number is soon used again.
  return [type, path, stats?.dev, stats?.ino, hasBirthTimes && stats?.birthtimeNs].join(':');
}

/** The system's own comes first, since a copy of it finds its libraries anywhere. */
function findBash(): string {
  const folders = ['/bin', '/usr/bin', ...(process.env.PATH ?? '').split(':').filter(isAbsolute)];
  const bash = folders.map((folder) => join(folder, 'bash')).find(existsSync);
  if (!bash) throw new Error('there is no bash on PATH');
  return bash;
}
