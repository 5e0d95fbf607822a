import { createHash } from 'node:crypto';
import type { GitBlob } from '../../protocol/hosts.ts';
import { REDACTED, SHORTEST_SECRET, type Secrets } from '../../protocol/secrets.ts';
import {
  asLiteral,
  blobsOf,
  bytesOf,
  fileOf,
  formatSection,
  joinSections,
  parseSection,
  sectionsOf,
} from './format.ts';

/** How the keys can be spelled in a file, longest first. A patch puts a sign before each line, so lines count alone. */
function spellingsOf({ values }: Secrets): string[] {
  const lines = values.flatMap((key) => key.split(/\r?\n/).filter((line) => line === key || !line.startsWith('-----')));
  return lines
    .filter((line) => line.length >= SHORTEST_SECRET)
    .flatMap((line) => [
      Buffer.from(line).toString('latin1'),
      // Without its last zero, this is found in UTF-16 of either byte order.
      Buffer.from(line, 'utf16le').toString('latin1', 0, line.length * 2 - 1),
    ])
    .sort((a, b) => b.length - a.length);
}

/** Rewrites a section's text and the content of its binary hunks. It is returned as it was if neither changes. */
function rewrite(section: string, change: (content: string) => string): string {
  const { text, hunks } = parseSection(section);
  const newText = change(text);
  const newHunks = hunks.map(({ kind, bytes }) => ({
    kind,
    bytes: kind === 'literal' ? bytesOf(change(bytes.toString('latin1'))) : bytes,
  }));
  const isSame = newText === text && hunks.every(({ bytes }, index) => newHunks[index]?.bytes.equals(bytes));
  return isSame && (text === section || section.endsWith('\n\n')) ? section : formatSection(newText, newHunks);
}

/** Replaces every key in a patch, and names the files that held one. */
export function redactPatch(
  { patch, blobs }: { patch: Buffer; blobs: Map<string, GitBlob> },
  secrets: Secrets,
  replacementOf: (spelling: string) => string = () => REDACTED,
): { patch: Buffer; files: string[] } {
  const keys = spellingsOf(secrets);
  if (keys.length === 0) return { patch, files: [] };
  const replacements = keys.map((key) => [key, replacementOf(key)] as const);
  const redact = (content: string) => replacements.reduce((rest, [key, other]) => rest.replaceAll(key, other), content);
  // Git quotes the start of an earlier line after a hunk's range. That may be part of a key, and nothing needs it.
  const withoutQuote = (line: string, range: string) =>
    keys.some((key) => line.includes(key.slice(0, SHORTEST_SECRET))) ? range : line;
  const holdsKey = (blob?: GitBlob) => keys.some((key) => blob?.bytes.includes(key, 0, 'latin1'));

  const files = new Set<string>();
  const sections = sectionsOf(patch).map((section) => {
    // A binary delta may hold a key in pieces.
    const mayHideKey = section.includes('\ndelta ') && blobsOf(section, blobs).some(holdsKey);
    const exact = mayHideKey ? asLiteral(section, blobs) : section.replace(/(\n@@ [-+\d, ]+ @@)[^\n]+/g, withoutQuote);
    const redacted = rewrite(exact, redact);
    if (redacted !== exact) files.add(fileOf(redacted));
    return redacted;
  });
  return { patch: joinSections(sections), files: [...files] };
}

/** Stands for one key in a checkpoint, so that a worker which has the key can put it back. */
export const placeholderOf = (salt: string) => (spelling: string) =>
  `[redacted ${salt} ${createHash('sha256').update(`${salt}${spelling}`).digest('hex').slice(0, 8)}]`;

/** Puts back the keys that `secrets` has. */
export function restoreKeys(patch: Buffer, secrets: Secrets, salt: string): Buffer {
  const keys = spellingsOf(secrets).map((key) => [placeholderOf(salt)(key), key] as const);
  const restore = (content: string) =>
    keys.reduce((rest, [placeholder, key]) => rest.replaceAll(placeholder, () => key), content);
  return joinSections(sectionsOf(patch).map((section) => rewrite(section, restore)));
}

/** The files whose section has a placeholder of `salt`, or without one the mark of a key that cannot be put back. */
export function redactedFiles(patch: Buffer, salt?: string): string[] {
  const mark = salt ? `[redacted ${salt} ` : REDACTED;
  const isMarked = (section: string) =>
    section.includes(mark) || (salt && parseSection(section).hunks.some(({ bytes }) => bytes.includes(mark)));
  return [...new Set(sectionsOf(patch).filter(isMarked).map(fileOf))];
}

export const withoutFiles = (patch: Buffer, files: string[]) =>
  joinSections(sectionsOf(patch).filter((section) => !files.includes(fileOf(section))));
