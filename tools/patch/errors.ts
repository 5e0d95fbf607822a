import { errorCodeOf } from '../../protocol/errors.ts';
import { cutMiddle } from '../../protocol/text.ts';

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

const MIB = 1024 * 1024;

/** A patch is applied in the worker's memory and on its event loop, which other turns share. */
export const limits = {
  patchBytes: 4 * MIB,
  chunks: 5000,
  pathBytes: 4096,
  nameBytes: 255,
  /** Of a file to update or move. A file of any size can be deleted. */
  fileBytes: 16 * MIB,
  fileLines: 500_000,
  /** Lines compared in one file. A long line counts once per 64 characters. */
  searchEffort: 20_000_000,
  /** The sum over a patch's updates and moves. */
  totalFileBytes: 64 * MIB,
};

export const inMib = (bytes: number): string => `${bytes / MIB} MiB`;
