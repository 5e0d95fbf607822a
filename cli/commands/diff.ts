import { withSession } from '../session.ts';
import { print, warn } from '../terminal.ts';

export function diff(id: string, flags: { turn?: boolean }): Promise<number> {
  return withSession({}, async ({ gateway }) => {
    const { bytes, truncated, stale } = await gateway.diff(id, { turnOnly: flags.turn });
    if (truncated) {
      // Part of a patch would apply cleanly, and pass for the whole.
      warn('pawl: the change is over 32 MiB, so the store has only part of it. Take it from the workspace.');
      return 1;
    }
    if (stale) warn('pawl: this is the last diff known. The files may have changed since it was taken.');
    if (process.stdout.isTTY) print(Buffer.from(bytes).toString().trimEnd());
    else process.stdout.write(bytes);
    return 0;
  });
}
