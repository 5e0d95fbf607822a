import { z } from 'zod';
import { RespondToModel } from '../../protocol/custom-tools.ts';
import type { Sandbox } from '../../sandbox/index.ts';
import { inMib, limits } from '../patch/errors.ts';
import { MAX_OUTPUT_BYTES, type Tool } from '../tool.ts';
import { linesOf, numbered, textOf } from './text.ts';
import { readVisible } from './visible.ts';

const DEFAULT_LINES = 2000;
/** As far as git looks to tell a binary file. */
const SNIFFED_BYTES = 8000;

const input = z.object({
  path: z.string().min(1).max(limits.pathBytes).describe('The file: absolute, or relative to the working folder.'),
  offset: z.int().min(0).optional().describe('The number of the first line to show. Default 1.'),
  limit: z.int().min(0).optional().describe(`How many lines to show. Default ${DEFAULT_LINES}.`),
});

/** All that is known of the tool without a sandbox. */
export const READ_FILE = {
  name: 'read_file',
  description:
    'Shows the lines of a text file, each after its number and a tab. ' +
    'If there is more than fits, the last line says which offset comes next.',
  input,
  readOnly: true,
  overlaps: true,
};

export function readFile(sandbox: Sandbox): Tool<z.infer<typeof input>> {
  return {
    ...READ_FILE,
    async run({ path, offset, limit }, context) {
      const read = await readVisible(sandbox, path, limits.fileBytes + 1, context);
      if (read.type === 'notRead') return { outcome: read.outcome, text: `The file was not read. ${read.text}` };
      if (read.content.length > limits.fileBytes) {
        throw new RespondToModel(`${path} is larger than ${inMib(limits.fileBytes)}. Read parts of it with a command.`);
      }
      if (read.content.subarray(0, SNIFFED_BYTES).includes(0)) {
        throw new RespondToModel(`${path} is binary or UTF-16. Use a command, or view_image for an image.`);
      }
      // Before anything is cut, since half a key would not be recognised.
      const lines = linesOf(sandbox.secrets.redact(textOf(read.content)));
      if (lines.length === 0) return { outcome: 'completed', text: `${path} is empty.` };
      const start = (offset || 1) - 1;
      if (start >= lines.length) throw new RespondToModel(`${path} has only ${lines.length} line(s).`);
      return { outcome: 'completed', text: pageOf(lines, start, limit || DEFAULT_LINES) };
    },
  };
}

function pageOf(lines: string[], start: number, limit: number): string {
  const page: string[] = [];
  let bytes = 0;
  for (const line of lines.slice(start, start + limit)) {
    const shown = numbered(line, start + page.length);
    if ((bytes += Buffer.byteLength(shown) + 1) > MAX_OUTPUT_BYTES) break;
    page.push(shown);
  }
  const end = start + page.length;
  if (end < lines.length) page.push(`[Lines ${start + 1} to ${end} of ${lines.length}. Next offset: ${end + 1}.]`);
  return page.join('\n');
}
