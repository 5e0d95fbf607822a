import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';

export interface BubblewrapStatus {
  /** The host's id for the sandbox's first process; undefined if bubblewrap ended without making one. */
  init: Promise<number | undefined>;
  /** Settles when bubblewrap ends. It reports an exit code only for a command that it really executed. */
  commandRan: Promise<boolean>;
}

/** Reads the lines that bubblewrap writes to its `--json-status-fd`. */
export function readStatus(stream: Readable): BubblewrapStatus {
  const lines = createInterface({ input: stream });
  const first = (field: string) =>
    new Promise<number | undefined>((resolve) => {
      // Not JSON.parse: a killed bubblewrap leaves half a line.
      const pattern = new RegExp(`"${field}": *(\\d+)`);
      lines.on('line', (line) => {
        const value = pattern.exec(line)?.[1];
        if (value !== undefined) resolve(Number(value));
      });
      lines.on('close', () => resolve(undefined)).on('error', () => resolve(undefined));
    });
  return { init: first('child-pid'), commandRan: first('exit-code').then((code) => code !== undefined) };
}
