import { createReadStream } from 'node:fs';
import { lstat, realpath, stat } from 'node:fs/promises';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { describeError } from '../protocol/errors.ts';
import { hiddenPathsOf, isWithin, realPathOr } from '../sandbox/index.ts';

const LIMIT_BYTES = 32 * 1024;

interface AgentsFile {
  file: string;
  text: string;
}

export function foldersDownTo(root: string, folder: string): string[] {
  const steps = path.relative(root, folder).split(path.sep).filter(Boolean);
  return [root, ...steps.map((_, depth) => path.join(root, ...steps.slice(0, depth + 1)))];
}

export const exists = async (file: string): Promise<boolean> => Boolean(await lstat(file).catch(() => undefined));

/** The AGENTS.md of each folder from `root` down to `folder`, or else its CLAUDE.md, 32 KiB of them at most. */
export async function readAgentsFiles(root: string, folder: string, hiddenPaths: string[]) {
  const files: AgentsFile[] = [];
  const warnings: string[] = [];
  let left = LIMIT_BYTES;
  for (const each of foldersDownTo(root, folder)) {
    const file = path.join(each, (await exists(path.join(each, 'AGENTS.md'))) ? 'AGENTS.md' : 'CLAUDE.md');
    if (!(await exists(file))) continue;
    try {
      const bytes = await readStart(file, left + 1, root, hiddenPaths);
      const text = textOf(bytes.subarray(0, left), bytes.length > left);
      if (text) files.push({ file, text });
      if (bytes.length > left) {
        warnings.push(
          `AGENTS.md and CLAUDE.md files are limited to 32 KiB in all, so ${file} was ${left ? 'cut short' : 'left out'}.`,
        );
      }
      left = Math.max(0, left - bytes.length);
    } catch (error) {
      warnings.push(`${file} was left out: ${describeError(error)}.`);
    }
  }
  return { files, warnings };
}

function textOf(bytes: Buffer, isCut: boolean): string {
  // Streaming mode leaves out a character that the cut has split.
  const text = new TextDecoder('utf-8', { fatal: true }).decode(bytes, { stream: isCut });
  if (text.includes('\0')) throw new Error('it holds NUL bytes, so it is not UTF-8 text');
  return text.replaceAll('\r\n', '\n').trim();
}

/** The worker reads outside the sandbox, so a link must not lead it to a file that a command could not read. */
export async function realPathInside(file: string, root: string, hiddenPaths: string[]): Promise<string> {
  const real = await realpath(file);
  const hiddenReal = await Promise.all(hiddenPathsOf({ hiddenPaths }).map(realPathOr));
  const isHidden = hiddenReal.some((hidden) => isWithin(hidden, real) && !isWithin(hidden, root));
  if (!isWithin(root, real) || isHidden) throw new Error('it links to a file outside the repository');
  return real;
}

export async function readStart(file: string, bytes: number, root: string, hiddenPaths: string[]): Promise<Buffer> {
  const real = await realPathInside(file, root, hiddenPaths);
  if (!(await stat(real)).isFile()) throw new Error('it is not a regular file');
  return buffer(createReadStream(real, { end: bytes - 1 }));
}
