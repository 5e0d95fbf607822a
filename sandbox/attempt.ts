// Processes, their descriptors and the host's files come and go, and some belong to others. That is no error here.
import { readFileSync } from 'node:fs';

export function unlessFailing<Result>(action: () => Result): Result | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

export const textOrEmpty = (path: string): string => unlessFailing(() => readFileSync(path, 'utf8')) ?? '';
