import { createHash } from 'node:crypto';
import { constants } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';

/** What git stores in the place of a file under Git LFS. */
export interface Pointer {
  oid: string;
  size: number;
}

/** For `ls-files`. */
export const LFS_FILES = ':(attr:filter=lfs)';
const LONGEST_POINTER_BYTES = 1024;
export const POINTER_START = 'version https://git-lfs.github.com/spec/v1';

export const textOfPointer = ({ oid, size }: Pointer) => `${POINTER_START}\noid sha256:${oid}\nsize ${size}\n`;

/** Only the form that git-lfs itself writes, which is the one that a file's content leads back to. */
export function parsePointer(text: string): Pointer | undefined {
  const [, oid, size] = /\noid sha256:([\da-f]{64})\nsize (\d+)\n$/.exec(text) ?? [];
  const pointer = oid ? { oid, size: Number(size) } : undefined;
  return pointer && textOfPointer(pointer) === text ? pointer : undefined;
}

/** Undefined for content that git-lfs leaves as it is: an empty file, or a pointer. */
export function pointerToBytes(bytes: Buffer): Pointer | undefined {
  if (!bytes.length || bytes.toString('latin1', 0, POINTER_START.length) === POINTER_START) return undefined;
  return { oid: createHash('sha256').update(bytes).digest('hex'), size: bytes.length };
}

/** Where a git directory keeps the content. */
export const objectFile = (gitDir: string, { oid }: Pointer) =>
  path.join(gitDir, 'lfs/objects', oid.slice(0, 2), oid.slice(2, 4), oid);

/** Undefined for anything but a readable regular file. A command may put a link or a FIFO there at any moment. */
async function withFile<T>(file: string | Buffer, read: (handle: fs.FileHandle) => Promise<T>): Promise<T | undefined> {
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  const handle = await fs.open(file, flags).catch(() => undefined);
  try {
    return handle && (await handle.stat()).isFile() ? await read(handle) : undefined;
  } finally {
    await handle?.close();
  }
}

/** As much of a file as a pointer can take up. */
export const readPointerText = (file: string | Buffer) =>
  withFile(file, async (handle) => {
    const { buffer, bytesRead } = await handle.read(Buffer.alloc(LONGEST_POINTER_BYTES));
    return buffer.toString('latin1', 0, bytesRead);
  });

/** The pointer that stands for a file's content. */
export const pointerTo = (file: string | Buffer) =>
  withFile(file, async (handle): Promise<Pointer> => {
    const hash = createHash('sha256');
    let size = 0;
    for await (const chunk of handle.createReadStream({ autoClose: false }) as AsyncIterable<Buffer>) {
      hash.update(chunk);
      size += chunk.length;
    }
    return { oid: hash.digest('hex'), size };
  });
