// Real pipes. What Node calls one is a socket, on which `echo > /dev/stderr` fails with ENXIO.
// Node cannot call pipe(2), so these are FIFOs, made in batches to spread the cost of `mkfifo`.
import { execFileSync } from 'node:child_process';
import { constants, mkdtempSync, openSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

interface Pipe {
  readFd: number;
  writeFd: number;
}

const BATCH = 32;
const spare: Pipe[] = [];
let made = 0;

/** Returns their names. */
export function makeFifos(folder: string): string[] {
  const names = Array.from({ length: BATCH }, () => `.pipe-${made++}`);
  execFileSync('mkfifo', names, { cwd: folder, stdio: 'pipe' });
  return names;
}

export const openFifo = (path: string): Pipe => ({
  readFd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
  writeFd: openSync(path, constants.O_WRONLY),
});

/** One without a name, for a child of this process. */
export function takePipe(): Pipe {
  for (;;) {
    const pipe = spare.pop();
    if (pipe) return pipe;
    const folder = mkdtempSync(join(tmpdir(), 'pawl-pipes-'));
    try {
      spare.push(...makeFifos(folder).map((name) => openFifo(join(folder, name))));
    } finally {
      rmSync(folder, { recursive: true });
    }
  }
}
