import { execFileSync } from 'node:child_process';
import { constants, mkdtempSync, openSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export interface Pipe {
  readFd: number;
  writeFd: number;
}

const BATCH = 32;
const spare: Pipe[] = [];

/**
 * A real pipe. What Node calls one is a socket, on which `echo > /dev/stderr` fails with ENXIO.
 * Node cannot call pipe(2), so these are unlinked FIFOs, made in batches to spread the cost of `mkfifo`.
 */
export function takePipe(): Pipe {
  for (;;) {
    const pipe = spare.pop();
    if (pipe) return pipe;
    spare.push(...makePipes());
  }
}

function makePipes(): Pipe[] {
  const folder = mkdtempSync(join(tmpdir(), 'pawl-pipes-'));
  try {
    const paths = Array.from({ length: BATCH }, (_, index) => join(folder, String(index)));
    execFileSync('mkfifo', paths);
    return paths.map((path) => ({
      readFd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
      writeFd: openSync(path, constants.O_WRONLY),
    }));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
