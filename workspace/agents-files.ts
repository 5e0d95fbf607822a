import { createReadStream } from 'node:fs';
import { lstat, realpath, stat } from 'node:fs/promises';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { describeError } from '../protocol/errors.ts';
import { isWithin } from '../sandbox/index.ts';

const LIMIT_BYTES = 32 * 1024;

export interface AgentsFile {
  file: string;
  text: string;
}

/** The AGENTS.md files from `root` down to `folder`, 32 KiB of them at most. */
export async function readAgentsFiles(root: string, folder: string, hiddenPaths: string[]) {
  const files: AgentsFile[] = [];
  const warnings: string[] = [];
  const steps = path.relative(root, folder).split(path.sep).filter(Boolean);
  let left = LIMIT_BYTES;
  for (let depth = 0; depth <= steps.length; depth++) {
    const file = path.join(root, ...steps.slice(0, depth), 'AGENTS.md');
    if (!(await lstat(file).catch(() => undefined))) continue;
    try {
      const bytes = await readStart(file, left + 1, root, hiddenPaths);
      const text = textOf(bytes.subarray(0, left), bytes.length > left);
      if (text) files.push({ file, text });
      if (bytes.length > left) {
        warnings.push(
          `AGENTS.md files are limited to 32 KiB in all, so ${file} was ${left ? 'cut short' : 'left out'}.`,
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
async function readStart(file: string, bytes: number, root: string, hiddenPaths: string[]): Promise<Buffer> {
  const real = await realpath(file);
  const isHidden = hiddenPaths.some((hidden) => isWithin(hidden, real) && !isWithin(hidden, root));
  if (!isWithin(root, real) || isHidden) throw new Error('it links to a file outside the repository');
  if (!(await stat(real)).isFile()) throw new Error('it is not a regular file');
  return buffer(createReadStream(real, { end: bytes - 1 }));
}
