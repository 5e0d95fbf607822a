// How much of the disk a turn has taken. Adding up its files is dear, so that waits until the file system as a whole
// has lost enough room for the turn to be past its limit.
import { readlinkSync, type Stats } from 'node:fs';
import { bytesOf, deviceOf, identityOf, spaceOf, sum, walk, type OpenFile } from './usage.ts';

export interface DiskFolders {
  /** All that is in these counts. */
  own: string[];
  /** Only what the turn made or changed counts. */
  workspace?: string;
  /** Without a sandbox a command can write anywhere, so a new file counts wherever it is seen open. */
  isUnconfined: boolean;
}

/** File times come from a coarser clock than `Date.now`. */
const CLOCK_TICK_MS = 10;
const MOST_STRAYS = 1000;

export class DiskMeter {
  readonly #folders: DiskFolders;
  readonly #since = Date.now() - CLOCK_TICK_MS;
  /** For each file system, a path on it and the room that it last had. */
  readonly #room = new Map<number, { path: string; free: number }>();
  readonly #strays = new Set<string>();
  /** What the file systems have lost, to anyone: since the turn began, and since it was last measured. */
  #lostInAll = 0;
  #lost = 0;
  #beingMeasured = 0;
  #measured = 0;
  #tmpfs: { path: string; usedAtStart: number } | undefined;

  constructor(folders: DiskFolders) {
    this.#folders = folders;
    const { own, workspace, isUnconfined } = folders;
    for (const path of [...own, ...(workspace ? [workspace] : []), ...(isUnconfined ? ['/tmp', '/dev/shm'] : [])]) {
      const [device, space] = [deviceOf(path), spaceOf(path)];
      if (device !== undefined && space) this.#room.set(device, { path, free: space.free });
    }
  }

  /** A tmpfs that only this turn writes to. */
  addTmpfs(path: string): void {
    this.#tmpfs = { path, usedAtStart: spaceOf(path)?.used ?? 0 };
  }

  /** The part that is in the tmpfs, and so takes memory. */
  inMemory(): number {
    return this.#tmpfs ? Math.max(0, (spaceOf(this.#tmpfs.path)?.used ?? 0) - this.#tmpfs.usedAtStart) : 0;
  }

  /** What the disks have lost, to anyone, since the turn's files were last added up. */
  get unaccounted(): number {
    return this.#lost + this.#beingMeasured;
  }

  /** The room on the disk of the turn's first folder, which is that of PAWL_HOME. */
  get free(): number {
    return [...this.#room.values()][0]?.free ?? Infinity;
  }

  /** Cheap: what the turn would have, had it done all the writing on the machine since `measure`. */
  atMost(): number {
    for (const room of this.#room.values()) {
      const free = spaceOf(room.path)?.free ?? room.free;
      const lost = Math.max(0, room.free - free);
      this.#lost += lost;
      this.#lostInAll += lost;
      room.free = free;
    }
    return this.#measured + this.unaccounted + this.inMemory();
  }

  async measure(open: OpenFile[]): Promise<number> {
    this.atMost();
    [this.#beingMeasured, this.#lost] = [this.#lost, 0];
    const seen = new Set<string>();
    const once = (stats: Stats) => {
      if (seen.has(identityOf(stats))) return 0;
      // Only these can be met twice, and a set of all would be large.
      if (stats.nlink !== 1 || this.#strays.size > 0) seen.add(identityOf(stats));
      return bytesOf(stats);
    };
    const isNew = (stats: Stats) => stats.birthtimeMs >= this.#since;
    const { own, workspace, isUnconfined } = this.#folders;
    if (isUnconfined) for (const { link, stats } of open) if (isNew(stats)) this.#remember(link);

    const nameless = open.filter(({ stats }) => stats.nlink === 0 && this.#room.has(stats.dev));
    let made = sum(nameless.map(({ stats }) => once(stats)));
    let changed = 0;
    for (const path of [...own, ...this.#strays]) await walk(path, (stats) => (made += once(stats)));
    if (workspace) {
      await walk(workspace, (stats) => {
        if (isNew(stats)) made += once(stats);
        else if (stats.mtimeMs >= this.#since) changed += once(stats);
      });
    }
    // How large a changed file was before is not known, but it cannot have grown by more than the disk has lost.
    this.#measured = made + Math.min(changed, this.#lostInAll);
    this.#beingMeasured = 0;
    return this.#measured + this.inMemory();
  }

  #remember(link: string): void {
    try {
      if (this.#strays.size < MOST_STRAYS) this.#strays.add(readlinkSync(link));
    } catch {
      // It has been closed.
    }
  }
}
