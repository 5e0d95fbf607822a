// Makes a turn's request from the command line: its flags, its prompt and the files that it names.

import { createReadStream, existsSync, statSync } from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { describeError, errorCodeOf, UsageError } from '../protocol/errors.ts';
import { isClone, type Workspace } from '../protocol/events.ts';
import { MAX_IMAGE_BYTES, mediaTypeOf, type Image } from '../protocol/images.ts';
import type { JsonSchema } from '../protocol/output-schema.ts';
import {
  MAX_PROMPT_CHARACTERS,
  parseStart,
  type Scheduling,
  type TurnOptions,
  type TurnRequest,
} from '../protocol/request.ts';
import type { CommonFlags } from './session.ts';

export interface TurnFlags
  extends
    CommonFlags,
    Omit<TurnOptions, 'outputSchema'>,
    Pick<TurnRequest, 'ifBusy' | 'update' | 'watch' | 'maxRounds'>,
    Scheduling {
  outputSchema?: string;
  image?: string[];
  id?: string;
  cd?: string;
  repo?: string;
  ref?: string;
  detach?: boolean;
  label?: Record<string, string>;
}

export const repositoryUrlOf = (written: string) => (existsSync(written) ? pathToFileURL(written).href : written);

/** Undefined if the flags name none. */
export function workspaceFrom({ cd, repo, ref }: TurnFlags): Workspace | undefined {
  if (ref !== undefined && repo === undefined) throw new UsageError('--ref needs --repo.');
  // Most likely an unset variable, and the current folder is not what was meant.
  if (cd === '') throw new UsageError('--cd: must not be empty.');
  if (repo === undefined) return cd === undefined ? undefined : { path: path.resolve(cd) };
  return { git: { url: repositoryUrlOf(repo), ...(ref !== undefined && { ref }) } };
}

export function checkFolder(workspace: Workspace | undefined): void {
  if (!workspace || isClone(workspace)) return;
  const refuse = (cause: string) => new UsageError(`Cannot work in ${workspace.path}: ${cause}.`);
  let isFolder: boolean | undefined;
  try {
    isFolder = statSync(workspace.path, { throwIfNoEntry: false })?.isDirectory();
  } catch (error) {
    throw refuse(describeError(error));
  }
  if (!isFolder) throw refuse(isFolder === false ? 'it is not a folder' : 'there is no such folder');
}

export async function startFrom(flags: TurnFlags, fields: TurnRequest) {
  return parseStart({ ...(await fieldsFrom(flags)), ...fields });
}

/** The fields of a request that flags give, but for the workspace. */
export async function fieldsFrom<Flags extends TurnFlags>(flags: Flags) {
  const { json, config, cd, repo, ref, detach, label, image, outputSchema, ...named } = flags;
  return {
    ...named,
    ...(named.push === false && { pr: false }),
    labels: label,
    images: image && (await Promise.all(image.map(readImage))),
    outputSchema: outputSchema === undefined ? undefined : await readSchema(outputSchema),
  };
}

/** The argument, or stdin where that is `-` or missing. */
export async function readPrompt(argument: string | undefined): Promise<string> {
  if (argument !== undefined && argument !== '-') return argument;
  if (argument === undefined && process.stdin.isTTY) {
    throw new UsageError('Give a prompt, as in: pawl run "fix the failing test". With - it is read from stdin.');
  }
  const decoder = new TextDecoder('utf-8', { fatal: true });
  const decode = (chunk?: Buffer) => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw new UsageError('The prompt on stdin is not UTF-8 text. Save it as UTF-8.');
    }
  };
  let prompt = '';
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    prompt += decode(chunk);
    if (prompt.length > MAX_PROMPT_CHARACTERS) {
      throw new UsageError(
        `The prompt is over ${MAX_PROMPT_CHARACTERS} characters. Put the bulk in a file of the workspace.`,
      );
    }
  }
  return normalized(prompt + decode());
}

const MAX_SCHEMA_FILE_BYTES = 1024 * 1024;
const MAX_PROMPT_FILE_BYTES = 16 * 1024 * 1024;

export const utf8 = (bytes: Buffer) => new TextDecoder('utf-8', { fatal: true }).decode(bytes);

const normalized = (prompt: string) => prompt.replace(/\r\n?/g, '\n').trim();

async function readUpTo(stream: AsyncIterable<Buffer>, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) if (chunks.push(chunk) && (size += chunk.length) > maxBytes) break;
  return Buffer.concat(chunks);
}

export async function readAs<Value>(
  flag: string,
  file: string,
  maxBytes: number,
  parse: (bytes: Buffer) => Value,
): Promise<Value> {
  try {
    const bytes = await readUpTo(file === '-' ? process.stdin : createReadStream(file), maxBytes);
    if (bytes.length > maxBytes) throw new Error(`it is over ${maxBytes >> 20} MiB`);
    return parse(bytes);
  } catch (error) {
    const known: Record<string, string> = {
      ENOENT: 'there is no such file',
      ERR_ENCODING_INVALID_ENCODED_DATA: 'save it as UTF-8',
    };
    throw new UsageError(`${flag} ${file}: ${known[errorCodeOf(error) ?? ''] ?? describeError(error)}`);
  }
}

const readSchema = (file: string) =>
  readAs('--output-schema', file, MAX_SCHEMA_FILE_BYTES, (bytes) => JSON.parse(utf8(bytes)) as JsonSchema);

export const readPromptFile = (file: string) =>
  readAs('prompt-file', file, MAX_PROMPT_FILE_BYTES, (bytes) => normalized(utf8(bytes)));

const readImage = (file: string) =>
  readAs('--image', file, MAX_IMAGE_BYTES, (bytes): Image => {
    const data = bytes.toString('base64');
    const mediaType = mediaTypeOf(data);
    if (!mediaType) throw new Error('it is not a PNG, JPEG, GIF or WebP image');
    return { mediaType, data };
  });
