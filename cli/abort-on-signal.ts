import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { ClientClosed } from '../client/gateway.ts';
import { describeError, UsageError } from '../protocol/errors.ts';
import { stopSignal } from './terminal.ts';

const RETRY_MS = 250;
const QUIET_FAILURES = 4;

/**
 * After a stop signal, asks for the abort until it is taken, since the work would otherwise go on unseen.
 * `command` does the same by hand.
 */
export async function abortOnSignal(
  abort: () => Promise<void>,
  view: { notice(text: string): void },
  command: string,
): Promise<void> {
  if (!stopSignal().aborted) await once(stopSignal(), 'abort');
  for (let failures = 1; ; failures++) {
    try {
      return await abort();
    } catch (error) {
      if (error instanceof ClientClosed) return;
      const cause = describeError(error);
      if (error instanceof UsageError) return view.notice(`The abort was refused. ${cause}`);
      if (failures === QUIET_FAILURES)
        view.notice(`The abort may not have arrived; trying again. ${cause}\nIf you do not wait, run: ${command}`);
    }
    await sleep(RETRY_MS);
  }
}
