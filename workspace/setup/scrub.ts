import fs from 'node:fs/promises';
import { SHORTEST_SECRET } from '../../protocol/secrets.ts';
import { removeTree } from '../folders.ts';
import { bytesOf, toBytePath, type BytePath } from '../git.ts';
import { forEach, overwrite, search, type Found } from './files.ts';

/** Takes secrets out of files. A file keeps its size, with x's in their place. Returns the files that had one. */
export async function scrub(files: Found[], secrets: string[]): Promise<BytePath[]> {
  const texts = [...new Set(secrets.flatMap(spellingsOf))].filter(({ length }) => length >= SHORTEST_SECRET);
  const scrubbed: BytePath[] = [];
  if (texts.length === 0) return scrubbed;
  const holdsOne = (name: BytePath) => texts.some((text) => name.includes(text));
  const misnamed: BytePath[] = [];

  await forEach(files, async (found) => {
    const { path, stats } = found;
    const target = stats.isSymbolicLink() ? await fs.readlink(bytesOf(path), 'latin1') : '';
    if (holdsOne(path.slice(path.lastIndexOf('/') + 1)) || holdsOne(target)) return misnamed.push(path);
    const occurrences = stats.isFile() ? await search(found, texts) : [];
    if (occurrences.length === 0) return;
    const blanks = occurrences.map(({ at, text }) => ({ at, text: 'x'.repeat(text.length) }));
    await overwrite(path, stats, blanks);
    return scrubbed.push(path);
  });
  for (const path of misnamed) await removeTree(bytesOf(path).toString());
  return [...scrubbed, ...misnamed].sort();
}

/** As it is, in a URL, in JSON, and at each alignment in base64, which is how `user:token` is kept. */
function spellingsOf(secret: string): BytePath[] {
  if (secret.length < SHORTEST_SECRET) return [];
  const inBase64 = [0, 1, 2].map((offset) => {
    const bytes = Buffer.concat([Buffer.alloc(offset), Buffer.from(secret)]);
    // The characters at either end also depend on the bytes beside the secret.
    return bytes.toString('base64').slice(Math.ceil((offset * 4) / 3), Math.floor((bytes.length * 4) / 3));
  });
  return [secret, encodeURIComponent(secret), JSON.stringify(secret).slice(1, -1), ...inBase64].map(toBytePath);
}
