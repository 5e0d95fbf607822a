// Git's patch format, as far as storing one needs it. Text is Latin-1 here, which maps bytes to characters one to one.
import { isUtf8 } from 'node:buffer';
import { deflateSync, inflateSync } from 'node:zlib';
import type { GitBlob } from '../../protocol/hosts.ts';

const BINARY = '\nGIT binary patch\n';
const DIGITS = Buffer.from('0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~');
const VALUES = Uint8Array.from({ length: 256 }, (_, code) => DIGITS.indexOf(code));
/** A line starts with the letter for its number of bytes, from A for 1 to z for 52. */
const LINE_BYTES = 52;
const FIRST_LETTER = 10;

interface Hunk {
  kind: string;
  bytes: Buffer;
}

export const bytesOf = (text: string) => Buffer.from(text, 'latin1');

/** One for each file. No other line can start like a header, as git puts a sign or a length before it. */
export function sectionsOf(patch: Buffer): string[] {
  const [first = '', ...others] = patch.toString('latin1').split('\ndiff --git ');
  const parts = [first, ...others.map((rest) => `diff --git ${rest}`)];
  return parts.map((part, index) => (index < others.length ? `${part}\n` : part));
}

export const joinSections = (sections: string[]) => bytesOf(sections.join(''));

/** The two names in the header are equally long, so its second half is one of them. */
export function fileOf(section: string): string {
  const names = section.slice('diff --git '.length, section.indexOf('\n'));
  const name = names.slice((names.length + 1) / 2).replace(/^"?b\/|"$/g, '');
  const unescaped = name.replace(/\\([0-7]{3}|["\\])/g, (_, code: string) =>
    code.length === 3 ? String.fromCharCode(parseInt(code, 8)) : code,
  );
  return bytesOf(unescaped).toString();
}

function decodeHunk(text: string): Hunk {
  const lines = bytesOf(text.slice(text.indexOf('\n') + 1));
  const packed = Buffer.alloc(lines.length + 4);
  let size = 0;
  for (let at = 0; at < lines.length; at++) {
    const end = size + (VALUES[lines[at++] ?? 0] ?? 0) - FIRST_LETTER + 1;
    for (; size < end; size += 4) {
      let word = 0;
      for (let digit = 0; digit < 5; digit++) word = word * 85 + (VALUES[lines[at++] ?? 0] ?? 0);
      packed.writeUInt32BE(word, size);
    }
    size = end;
  }
  return { kind: text.slice(0, text.indexOf(' ')), bytes: inflateSync(packed.subarray(0, size)) };
}

function encodeHunk({ kind, bytes }: Hunk): string {
  const packed = deflateSync(bytes, { level: 1 });
  const padded = Buffer.concat([packed, Buffer.alloc(3)]);
  const lines = Buffer.alloc(Math.ceil(packed.length / LINE_BYTES) * 67);
  let at = 0;
  for (let start = 0; start < packed.length; start += LINE_BYTES) {
    const count = Math.min(LINE_BYTES, packed.length - start);
    lines[at++] = DIGITS[FIRST_LETTER + count - 1] ?? 0;
    for (let offset = 0; offset < count; offset += 4, at += 5) {
      let word = padded.readUInt32BE(start + offset);
      for (let digit = 4; digit >= 0; digit--, word = Math.floor(word / 85)) lines[at + digit] = DIGITS[word % 85] ?? 0;
    }
    lines[at++] = 0x0a;
  }
  return `${kind} ${bytes.length}\n${lines.toString('latin1', 0, at)}\n`;
}

/** A section's text, and the hunks after it if it is binary. One that was cut short is left out. */
export function parseSection(section: string): { text: string; hunks: Hunk[] } {
  const start = section.indexOf(BINARY);
  if (start === -1) return { text: section, hunks: [] };
  const end = start + BINARY.length;
  return { text: section.slice(0, end), hunks: section.slice(end).split('\n\n').slice(0, -1).map(decodeHunk) };
}

export const formatSection = (text: string, hunks: Hunk[]) => text + hunks.map(encodeHunk).join('');

const INDEX_LINE = /\nindex ([\da-f]+)\.\.([\da-f]+)( \d+)?\n/;

/** The file before and after a section, as far as `blobs` has it. */
export function blobsOf(section: string, blobs: Map<string, GitBlob>): (GitBlob | undefined)[] {
  return (INDEX_LINE.exec(section)?.slice(1, 3) ?? []).map((id) => blobs.get(id));
}

/** The same change as a binary section, which holds the whole file before and after it. */
export function asLiteral(section: string, blobs: Map<string, GitBlob>): string {
  const line = INDEX_LINE.exec(section);
  const [from, to] = blobsOf(section, blobs);
  const known = from ?? to;
  if (!line || !known) return section;
  const none = '0'.repeat(known.id.length);
  const text = `${section.slice(0, line.index)}\nindex ${from?.id ?? none}..${to?.id ?? none}${line[3] ?? ''}${BINARY}`;
  return formatSection(
    text,
    [to, from].map((blob) => ({ kind: 'literal', bytes: blob?.bytes ?? Buffer.alloc(0) })),
  );
}

/** The same change in valid UTF-8, which JSON can carry. */
export const asUtf8 = (patch: Buffer, blobs: Map<string, GitBlob>) =>
  joinSections(sectionsOf(patch).map((section) => (isUtf8(bytesOf(section)) ? section : asLiteral(section, blobs))));

/** With binary hunks as plain bytes, so that two patches of similar files are similar. */
export function unpack(patch: Buffer): Buffer {
  return Buffer.concat(
    sectionsOf(patch)
      .map(parseSection)
      .flatMap(({ text, hunks }) => [
        bytesOf(text),
        ...hunks.flatMap(({ kind, bytes }) => [bytesOf(`${kind} ${bytes.length}\n`), bytes]),
      ]),
  );
}

/** Undoes `unpack`. */
export function pack(unpacked: Buffer): Buffer {
  const parts: Buffer[] = [];
  let at = 0;
  for (let start; (start = unpacked.indexOf(BINARY, at)) !== -1;) {
    parts.push(unpacked.subarray(at, start + BINARY.length));
    at = start + BINARY.length;
    for (let line; (line = /^(literal|delta) (\d+)\n/.exec(unpacked.toString('latin1', at, at + 32)));) {
      const [{ length }, kind = '', size] = line;
      const bytes = unpacked.subarray(at + length, (at += length + Number(size)));
      parts.push(bytesOf(encodeHunk({ kind, bytes })));
    }
  }
  return Buffer.concat([...parts, unpacked.subarray(at)]);
}
