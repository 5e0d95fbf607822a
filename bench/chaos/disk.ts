// A host's disk: a tmpfs in the run's mount namespace, so that it can be filled while the machine's own is not.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

/** Only what is written takes memory. */
const SIZE = 2 ** 30;
/** The kernel refuses a size below what is in use, and the worker writes on while the disk shrinks. */
const SLACK = 2 ** 24;
const BLOCK = Buffer.alloc(2 ** 20);

export function createDisk(folder: string) {
  const mount = (options: string) => execFileSync('mount', ['-t', 'tmpfs', '-o', options, 'tmpfs', folder]);
  const resize = (bytes: number) => mount(`remount,size=${bytes}`);
  const ballast = path.join(folder, 'ballast');
  fs.mkdirSync(folder, { recursive: true });
  mount(`size=${SIZE},mode=755`);

  function takeAllRoom(file: number): void {
    try {
      for (;;) fs.writeSync(file, BLOCK);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOSPC') throw error;
    }
  }

  /** Keeps it full, even when the worker deletes something. */
  async function fill(ms: number): Promise<boolean> {
    const { blocks, bfree, bsize } = fs.statfsSync(folder);
    resize((blocks - bfree) * bsize + SLACK);
    // Opened once: if the run ends meanwhile and unmounts the disk, this path is on the machine's own.
    const file = fs.openSync(ballast, 'w');
    for (const end = performance.now() + ms; performance.now() < end; await sleep(50)) takeAllRoom(file);
    fs.closeSync(file);
    fs.rmSync(ballast);
    resize(SIZE);
    return true;
  }

  return { fill, close: () => void execFileSync('umount', ['--lazy', folder]) };
}
