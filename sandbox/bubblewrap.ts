import { describeError } from '../protocol/errors.ts';
import { refusal, tryOut, type Backend, type Confinement, type Layout } from './backend.ts';
import { SECCOMP_FD, STATUS_FD, type Argv, type Launch } from './messages.ts';
import { isFolder, isWithin, lineage } from './paths.ts';
import { withProxySocket } from './proxy-socket.ts';
import { isSupported, seccompFilter } from './seccomp.ts';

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
    const seccomp = seccompFilter(arch);
    const mounts = ['--ro-bind', '/', '/', '--dev', '/dev', '--proc', '/proc'];
    await tryOut([program, ...mounts, ...ISOLATION, '--'], [seccomp, 'pipe'], REMEDY);
    return new Bubblewrap(program, seccomp);
  }

  /** Only bubblewrap can tell whether `cwd` exists: it may lie in the private /tmp. */
  wrap(argv: Argv, cwd: string, { layout, env, allowHosts }: Confinement): Launch {
    const command = allowHosts.length > 0 ? withProxySocket(argv) : argv;
    return {
      argv: [this.#program, ...mountArguments(layout), ...ISOLATION, '--chdir', cwd, '--', ...command],
      cwd: '/',
      env,
      bubblewrap: { seccomp: this.#seccomp, allowHosts },
    };
  }
}

interface Mount {
  path: string;
  type: 'read' | 'write' | 'hide' | 'tmp' | 'dev' | 'proc';
}

const showsHost = ({ type }: Mount) => type === 'read' || type === 'write';

/** bubblewrap's arguments for a layout. Outside /tmp, they mount only on paths that exist, and so leave nothing. */
function mountArguments(layout: Layout): string[] {
  const mounts = planMounts(layout);
  const isLast = (mount: Mount) => mounts.findLast(({ path }) => path === mount.path) === mount;
  const covers = mounts.filter((mount) => mount.type === 'hide' && isFolder(mount.path) && isLast(mount));
  const argumentsOf = ({ path, type }: Mount): string[] => {
    switch (type) {
      case 'read':
        return ['--ro-bind', path, path];
      case 'write':
        return ['--bind', path, path];
      case 'hide':
        return isFolder(path) ? ['--tmpfs', path] : ['--ro-bind', '/dev/null', path];
      case 'tmp':
        return ['--bind', layout.tmp, path];
      case 'dev':
      case 'proc':
        return [`--${type}`, path];
    }
  };
  // A cover turns read-only last, once the mount points inside it have been made.
  return [...mounts.flatMap(argumentsOf), ...covers.flatMap(({ path }) => ['--remount-ro', path])];
}

/** The mounts that give a layout, outermost first. The rule for the deepest path wins. */
function planMounts(layout: Layout): Mount[] {
  const rules = (paths: string[], type: Mount['type'], applies = (_around: Mount, _path: string) => true) =>
    paths.map((path) => ({ path, type, applies }));
  // Rules for one path apply in this order, which the sort keeps.
  const ordered = [
    ...rules(layout.hidden, 'hide', showsHost),
    ...rules(['/dev'], 'dev'),
    ...rules(['/proc'], 'proc'),
    ...rules(['/tmp'], 'tmp'),
    ...rules(layout.revealed, 'read', (around, path) => !showsHost(around) && around.path !== path),
    ...rules(layout.readable, 'read', (around) => around.type !== 'read'),
    ...rules(layout.writable, 'write'),
    ...rules(layout.frozen, 'read', (around) => around.type === 'write'),
  ].sort((a, b) => a.path.length - b.path.length);

  const root: Mount = { path: '/', type: 'read' };
  const mounts = [root];
  for (const { path, type, applies } of ordered) {
    const around = mounts.findLast((mount) => isWithin(mount.path, path)) ?? root;
    if (applies(around, path)) mounts.push(...anchors(around, path), { path, type });
  }
  return mounts;
}

/**
 * A mount point cannot be renamed, but the folders above it can. The next command would then find a hidden file under
 * its new name, or bubblewrap would follow a planted link. So these folders become mount points too.
 */
function anchors(around: Mount, path: string): Mount[] {
  const between = lineage(path)
    .filter((folder) => folder !== path && folder.length > around.path.length)
    .reverse();
  if (around.type === 'write') return between.map((folder) => ({ path: folder, type: 'write' }));
  return around.type === 'tmp' ? between.slice(0, 1).map((folder) => ({ path: folder, type: 'hide' })) : [];
}
