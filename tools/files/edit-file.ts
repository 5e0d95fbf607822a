// edit_file and write_file. Each is a patch of one operation, so the patch engine checks its path and writes it.
import { z } from 'zod';
import type { Secrets } from '../../protocol/secrets.ts';
import { runOperations } from '../patch/apply-patch.ts';
import { limits } from '../patch/errors.ts';
import type { Tool } from '../tool.ts';
import { overwriteText, replaceText } from './replace.ts';
import { linesOf, withLf } from './text.ts';

const path = z
  .string()
  .min(1)
  .refine((name) => Buffer.byteLength(name) <= limits.pathBytes, 'it is too long')
  .refine((name) => !/\p{Cc}/u.test(name), 'it holds a control character')
  .refine((name) => !/(^|\/)\.{0,2}$/.test(name), 'it names a folder')
  .describe('The file: absolute, or relative to the working folder.');

const text = z.string().refine((given) => Buffer.byteLength(given) <= limits.patchBytes, 'it is larger than 4 MiB');

const editInput = z.object({
  path,
  old_string: text.describe("The file's exact text, with its indentation and without line numbers."),
  new_string: text.describe('What takes its place. Empty to delete it.'),
  replace_all: z.boolean().optional().describe('Replaces every occurrence. Default false.'),
});

const writeInput = z.object({ path, content: text.describe('The whole text of the file.') });

export const EDIT_FILE = {
  name: 'edit_file',
  description:
    'Replaces text in a file. It fails, and changes nothing, unless old_string is in the file exactly once: ' +
    'include enough lines around the change to make it unique, or set replace_all. Line endings are kept for you.',
  input: editInput,
  overlaps: false,
};

export const WRITE_FILE = {
  name: 'write_file',
  description:
    'Creates a file, or replaces all of an existing one. Missing folders are created. ' +
    'To change part of a file, use edit_file.',
  input: writeInput,
  overlaps: false,
};

const signed = (sign: string, lines: string) => linesOf(withLf(lines)).map((line) => sign + line);
const patchOf = (lines: string[]) => ['*** Begin Patch', ...lines, '*** End Patch'].join('\n');

export function editFile(secrets: Secrets): Tool<z.infer<typeof editInput>> {
  return {
    ...EDIT_FILE,
    escalates: true,
    asPatch: ({ path, old_string, new_string }) =>
      patchOf([`*** Update File: ${path}`, '@@', ...signed('-', old_string), ...signed('+', new_string)]),
    run({ path, old_string: oldText, new_string: newText, replace_all: all = false }, context) {
      const change = (content: Buffer) => replaceText(path, content, { oldText, newText, all }, secrets);
      return runOperations('edit', () => [{ type: 'edit', path, change }], undefined, context);
    },
  };
}

export function writeFile(secrets: Secrets): Tool<z.infer<typeof writeInput>> {
  return {
    ...WRITE_FILE,
    escalates: true,
    asPatch: ({ path, content }) => patchOf([`*** Add File: ${path}`, ...signed('+', content)]),
    run({ path, content }, context) {
      const change = (before: Buffer | undefined) => overwriteText(path, before, content, secrets);
      return runOperations('write', () => [{ type: 'write', path, change }], undefined, context);
    },
  };
}
