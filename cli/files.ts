import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { describeError, errorCodeOf, UsageError } from '../protocol/errors.ts';
import { MAX_IMAGE_BYTES, mediaTypeOf, type Image } from '../protocol/images.ts';
import type { JsonSchema } from '../protocol/output-schema.ts';

const MAX_SCHEMA_FILE_BYTES = 1024 * 1024;
const MAX_PROMPT_FILE_BYTES = 16 * 1024 * 1024;

async function readAs<Value>(
  flag: string,
  file: string,
  maxBytes: number,
  parse: (bytes: Buffer) => Value,
): Promise<Value> {
  try {
    const bytes = await buffer(createReadStream(file, { end: maxBytes }));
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

export const readSchema = (file: string) =>
  readAs(
    '--output-schema',
    file,
    MAX_SCHEMA_FILE_BYTES,
    (bytes) => JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes)) as JsonSchema,
  );

export const readPromptFile = (file: string) =>
  readAs('prompt-file', file, MAX_PROMPT_FILE_BYTES, (bytes) =>
    new TextDecoder('utf-8', { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n').trim(),
  );

export const readImage = (file: string) =>
  readAs('--image', file, MAX_IMAGE_BYTES, (bytes): Image => {
    const data = bytes.toString('base64');
    const mediaType = mediaTypeOf(data);
    if (!mediaType) throw new Error('it is not a PNG, JPEG, GIF or WebP image');
    return { mediaType, data };
  });
