import { constants } from 'node:os';

export const DENIAL_PHRASES = [
  'operation not permitted',
  'permission denied',
  'read-only file system',
  'seccomp',
  'sandbox',
  'landlock',
  'failed to write file',
] as const;

const KILLED_BY_SECCOMP = 128 + constants.signals.SIGSYS;

/** A guess at whether the sandbox made a command fail. Without a phrase, 2, 126 and 127 are ordinary failures too. */
export function isDenial(run: { sandboxed: boolean; exitCode: number; sawPhrase: boolean }): boolean {
  return run.sandboxed && run.exitCode !== 0 && (run.sawPhrase || run.exitCode === KILLED_BY_SECCOMP);
}
