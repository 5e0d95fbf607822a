import { isFolder, isWithin, lineage } from './host-paths.ts';

/** What a command may do with the file system, on top of a read-only root. All paths are real. */
export interface Layout {
  /** The host's folder that stands in for /tmp. */
  tmp: string;
  writable: string[];
  /** Read-only, and visible wherever they lie. */
  readable: string[];
  hidden: string[];
  /** Made visible, read-only, if they lie under /tmp or inside a hidden folder. */
  revealed: string[];
  /** Made read-only if they lie in a writable folder. */
  frozen: string[];
}

interface Mount {
  path: string;
  kind: 'read' | 'write' | 'hide' | 'tmp' | 'dev' | 'proc';
}

const showsHost = ({ kind }: Mount) => kind === 'read' || kind === 'write';

/** The mounts that give a layout, outermost first. The rule for the deepest path wins. */
function plan(layout: Layout): Mount[] {
  const rules = (paths: string[], kind: Mount['kind'], applies = (_around: Mount, _path: string) => true) =>
    paths.map((path) => ({ path, kind, applies }));
  // Rules for one path apply in this order, which the sort keeps.
  const ordered = [
    ...rules(layout.hidden, 'hide', showsHost),
    ...rules(['/dev'], 'dev'),
    ...rules(['/proc'], 'proc'),
    ...rules(['/tmp'], 'tmp'),
    ...rules(layout.revealed, 'read', (around, path) => !showsHost(around) && around.path !== path),
    ...rules(layout.readable, 'read', (around) => around.kind !== 'read'),
    ...rules(layout.writable, 'write'),
    ...rules(layout.frozen, 'read', (around) => around.kind === 'write'),
  ].sort((a, b) => a.path.length - b.path.length);

  const root: Mount = { path: '/', kind: 'read' };
  const mounts = [root];
  for (const { path, kind, applies } of ordered) {
    const around = mounts.findLast((mount) => isWithin(mount.path, path)) ?? root;
    if (applies(around, path)) mounts.push(...anchors(around, path), { path, kind });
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
  if (around.kind === 'write') return between.map((folder) => ({ path: folder, kind: 'write' }));
  return around.kind === 'tmp' ? between.slice(0, 1).map((folder) => ({ path: folder, kind: 'hide' })) : [];
}

/** bubblewrap's arguments for a layout. Outside /tmp, they mount only on paths that exist, and so leave nothing. */
export function mountArguments(layout: Layout): string[] {
  const mounts = plan(layout);
  const covers = mounts.filter(
    (mount) => mount.kind === 'hide' && isFolder(mount.path) && mounts.findLast(samePath(mount)) === mount,
  );
  const argumentsOf = ({ path, kind }: Mount) => {
    if (kind === 'hide') return isFolder(path) ? ['--tmpfs', path] : ['--ro-bind', '/dev/null', path];
    if (kind === 'tmp') return ['--bind', layout.tmp, path];
    if (kind === 'dev' || kind === 'proc') return [`--${kind}`, path];
    return [kind === 'write' ? '--bind' : '--ro-bind', path, path];
  };
  // A cover turns read-only last, once the mount points inside it have been made.
  return [...mounts.flatMap(argumentsOf), ...covers.flatMap(({ path }) => ['--remount-ro', path])];
}

const samePath = (mount: Mount) => (other: Mount) => other.path === mount.path;
