import { errorCodeOf } from '../../../protocol/errors.ts';
import { cutMiddle } from '../../../protocol/text.ts';

/** Why a patch was refused before anything was written. The message is for the model. */
export class PatchError extends Error {
  override name = 'PatchError';
  readonly outcome: 'rejected' | 'failed' | 'denied';

  constructor(outcome: PatchError['outcome'], message: string) {
    super(message);
    this.outcome = outcome;
  }
}

/** One line of a patch or a file, short enough to quote. */
export const excerpt = (line: string): string => cutMiddle(line, 240).toWellFormed();

/** A system error without the path that Node appends, which is not the one the model knows. Rethrows any other. */
export function systemReason(error: unknown): string {
  if (errorCodeOf(error) === undefined) throw error;
  return (error as Error).message.replace(/, \w+( '.*)?$/s, '');
}
