import { createHash } from 'node:crypto';
import { rmSync } from 'node:fs';
import path from 'node:path';
import { pawlHome } from '../../store/location.ts';
import { tryLock } from '../../store/lock.ts';

const PREFIX = 'pawl-local-';

/** Each local turn has a queue of its own, so that only a command that was asked to ever works on it. */
export const localQueueOf = (turnId: string) => PREFIX + createHash('sha256').update(turnId).digest('hex').slice(0, 16);

export const isLocalQueue = (taskQueue: string) => taskQueue.startsWith(PREFIX);

/** The sole right to serve a local turn. Undefined while another command has it. */
export function tryToServe(env: NodeJS.ProcessEnv, turnId: string) {
  const file = path.join(pawlHome(env), 'local', `${localQueueOf(turnId)}.lock`);
  const lock = tryLock(file);
  return (
    lock && {
      release({ isOver }: { isOver: boolean }): void {
        if (isOver) rmSync(file, { force: true });
        lock.release();
      },
    }
  );
}
