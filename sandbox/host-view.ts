// The host's files without its Unix sockets. A read-only mount still lets a command connect to a socket, but an overlay
// does not: a socket is found by its inode, and an overlay has inodes of its own. That holds for later sockets too.
import { accessSync, constants, lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { isWithin, realPaths } from './paths.ts';

/** Folders of sockets, and of a mount for each container. They are shown empty. */
export const RUNTIME_FOLDERS = [
  '/run',
  '/var/run',
  ...'docker containerd containers kubelet lxcfs'.split(' ').map((name) => `/var/lib/${name}`),
];

/** Nothing can listen in these, and some cannot be a layer of an overlay. */
const WITHOUT_SOCKETS = 'sysfs vfat exfat msdos squashfs erofs iso9660'.split(' ');
/** Looking into an automount would set it off, and another /proc would show the host's processes. */
const LEFT_OUT = 'autofs proc devtmpfs devpts nsfs mqueue rpc_pipefs nfsd binfmt_misc hugetlbfs cgroup cgroup2'.split(
  ' ',
);
const MOST_ENTRIES = 1500;

/** The type of each mount point's file system. */
export function readMountTable(): Map<string, string> {
  const lines = readFileSync('/proc/self/mountinfo', 'utf8').trimEnd().split('\n');
  const unescaped = (path = '') =>
    path.replace(/\\([0-7]{3})/g, (_, code: string) => String.fromCharCode(parseInt(code, 8)));
  return new Map(lines.map((line) => [unescaped(line.split(' ')[4]), line.split(' - ')[1]?.split(' ')[0] ?? '']));
}

/**
 * bubblewrap's arguments that show `root`, and the mounts that must be made read-only once all others are in place.
 * The kernel refuses an overlay of a folder with mounts below it, so such a folder is rebuilt from its entries.
 * `covered` are the paths that other mounts will replace.
 */
export function viewOf(
  root: string,
  covered: Set<string>,
  table: Map<string, string>,
): { args: string[]; seal: string[] } {
  const points = [...table.keys()];
  const seal: string[] = [];
  let entries = 0;

  function show(path: string): string[] {
    if (++entries > MOST_ENTRIES) throw new Error(`${root} has too many mounts to keep its sockets out of reach`);
    const type = table.get(path) ?? '';
    if (LEFT_OUT.includes(type)) return ['--dir', path];
    const kind = kindOf(path);
    if (kind === 'link') return ['--symlink', readlinkSync(path), path];
    if (kind === 'file') return ['--ro-bind-try', path, path];
    if (kind === 'other') return [];
    if (kind === 'closed' || (path !== root && covered.has(path))) return ['--dir', path];

    const hasMounts = points.some((point) => point !== path && isWithin(path, point));
    if (type === 'sysfs' || (WITHOUT_SOCKETS.includes(type) && !hasMounts)) return ['--ro-bind', path, path];
    if (!hasMounts || path === root) seal.push(path);
    // A read-only overlay needs a second layer, which this makes for itself.
    if (!hasMounts) return ['--overlay-src', path, '--tmp-overlay', path];
    const folder = path === '/' ? [] : [path === root ? '--tmpfs' : '--dir', path];
    return [...folder, ...readdirSync(path).flatMap((name) => show(join(path, name)))];
  }
  return { args: show(root), seal };
}

function kindOf(path: string): 'link' | 'file' | 'folder' | 'closed' | 'other' {
  try {
    const stats = lstatSync(path);
    if (stats.isSymbolicLink()) return 'link';
    if (!stats.isDirectory()) return stats.isFile() ? 'file' : 'other';
    accessSync(path, constants.X_OK);
    return 'folder';
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EACCES' ? 'closed' : 'other';
  }
}

/** Where the host's programs listen now. A sandbox's own sockets are in another network namespace, and not listed. */
export function hostSockets(): string[] {
  const paths = readFileSync('/proc/net/unix', 'utf8').matchAll(/^(?:\S+ +){7}(\/.*)$/gm);
  const real = realPaths([...new Set(Array.from(paths, ([, path = '']) => path))]);
  return real.filter((path) => lstatSync(path, { throwIfNoEntry: false })?.isSocket());
}
