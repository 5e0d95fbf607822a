// From a layout to bubblewrap's mounts.
import { existsSync } from 'node:fs';
import type { Layout } from './backend.ts';
import { hostSockets, readMountTable, RUNTIME_FOLDERS, viewOf } from './host-view.ts';
import { isFolder, isWithin, lineage, realPaths } from './paths.ts';

/**
 * How the host's Unix sockets are kept out of reach: by refusing all such sockets, by overlays, or by covering those
 * that are known. The folders that are shared with the host have only the last.
 */
export type SocketGuard = 'refuse' | 'overlay' | 'cover';

export interface Mount {
  path: string;
  /** `view` may be an overlay, and so lag behind the host. `read` and `write` are the host's own files. */
  type: 'view' | 'read' | 'write' | 'hide' | 'tmp' | 'scratch' | 'dev' | 'proc';
}

/** Where PostgreSQL's packages have its server put its socket. */
const SOCKET_FOLDERS = ['/run/postgresql'];

const isShared = ({ type }: Mount) => type === 'read' || type === 'write';
const showsHost = (mount: Mount) => mount.type === 'view' || isShared(mount);

/** The mounts that give a layout, outermost first. The rule for the deepest path wins. */
export function planMounts(layout: Layout, guard: SocketGuard): Mount[] {
  const rules = (paths: string[], type: Mount['type'], applies = (_around: Mount, _path: string) => true) =>
    paths.map((path) => ({ path, type, applies }));
  const hasSockets = guard !== 'refuse';
  // Rules for one path apply in this order, which the sort keeps.
  const ordered = [
    ...rules(layout.hidden, 'hide', showsHost),
    ...rules(hasSockets ? realPaths(RUNTIME_FOLDERS) : [], 'hide', showsHost),
    ...rules(hasSockets ? hostSockets() : [], 'hide', guard === 'overlay' ? isShared : showsHost),
    ...rules(hasSockets ? SOCKET_FOLDERS.filter(existsSync) : [], 'scratch'),
    ...rules(['/dev'], 'dev'),
    ...rules(['/proc'], 'proc'),
    ...rules(['/tmp'], 'tmp'),
    ...rules(layout.revealed, 'view', (around, path) => !showsHost(around) && around.path !== path),
    ...rules(layout.live ?? [], 'read', (around) => around.type === 'view'),
    ...rules(layout.readable, 'read', (around) => around.type !== 'read'),
    ...rules(layout.writable, 'write'),
    ...rules(layout.frozen, 'read', (around) => around.type === 'write'),
  ].sort((a, b) => a.path.length - b.path.length);

  const root: Mount = { path: '/', type: 'view' };
  const mounts = [root];
  for (const { path, type, applies } of ordered) {
    const around = mounts.findLast((mount) => isWithin(mount.path, path)) ?? root;
    if (applies(around, path)) mounts.push(...anchors(around, path), { path, type });
  }
  return mounts;
}

/**
 * A mount point cannot be renamed, but the folders above it can. The next sandbox would then find a hidden file under
 * its new name, or bubblewrap would follow a planted link. So these folders become mount points too.
 */
function anchors(around: Mount, path: string): Mount[] {
  const between = lineage(path)
    .filter((folder) => folder !== path && folder.length > around.path.length)
    .reverse();
  if (around.type === 'write') return between.map((folder) => ({ path: folder, type: 'write' }));
  return around.type === 'tmp' ? between.slice(0, 1).map((folder) => ({ path: folder, type: 'hide' })) : [];
}

/** bubblewrap's arguments. Outside /tmp, they mount only on paths that exist, and so leave nothing. */
export function mountArguments(mounts: Mount[], tmp: string, guard: SocketGuard): string[] {
  const table = guard === 'overlay' ? readMountTable() : undefined;
  const paths = new Set(mounts.map(({ path }) => path));
  // These turn read-only last, once the mount points inside them have been made.
  const sealed = new Set<string>();
  const argumentsOf = ({ path, type }: Mount): string[] => {
    sealed.delete(path);
    switch (type) {
      case 'view': {
        if (!table) return ['--ro-bind', path, path];
        const { args, seal } = viewOf(path, paths, table);
        for (const each of seal) sealed.add(each);
        return args;
      }
      case 'read':
        return ['--ro-bind', path, path];
      case 'write':
        return ['--bind', path, path];
      case 'hide':
        if (!isFolder(path)) return ['--ro-bind', '/dev/null', path];
        sealed.add(path);
        return ['--tmpfs', path];
      case 'scratch':
        return ['--tmpfs', path];
      case 'tmp':
        return ['--bind', tmp, path];
      case 'dev':
      case 'proc':
        return [`--${type}`, path];
    }
  };
  return [...mounts.flatMap(argumentsOf), ...[...sealed].flatMap((path) => ['--remount-ro', path])];
}
