import { randomUUID } from 'node:crypto';
import { constants } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { errorCodeOf } from '../../protocol/errors.ts';

export interface Attributes {
  mode: number;
  uid: number;
  gid: number;
}

const changedMeanwhile = () =>
  Object.assign(new Error('the path changed while the patch was being applied'), { code: 'ESTALE' });

/**
 * Runs `use` with a name for `realPath` that goes through its open folder. A running command could otherwise swap
 * that folder for a link between the check and the write. Only Linux has such names.
 */
async function pinned<T>(realPath: string, use: (name: string) => Promise<T>): Promise<T> {
  if (process.platform !== 'linux') return use(realPath);
  const folder = await fs.open(path.dirname(realPath), constants.O_RDONLY | constants.O_DIRECTORY);
  try {
    const alias = `/proc/self/fd/${folder.fd}`;
    if ((await fs.readlink(alias)) !== path.dirname(realPath)) throw changedMeanwhile();
    return await use(`${alias}/${path.basename(realPath)}`);
  } finally {
    await folder.close();
  }
}

/** All of a file, or its first `bytes`. */
export const readFile = (realPath: string, bytes = Infinity): Promise<Buffer> =>
  pinned(realPath, async (name) => {
    const file = await fs.open(name, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    try {
      const stats = await file.stat();
      if (!stats.isFile()) throw changedMeanwhile();
      return await (stats.size > bytes
        ? buffer(file.createReadStream({ end: bytes - 1, autoClose: false }))
        : file.readFile());
    } finally {
      await file.close();
    }
  });

export const makeFolder = (realPath: string): Promise<void> => pinned(realPath, (name) => fs.mkdir(name));

export const removeFile = (realPath: string): Promise<void> => pinned(realPath, (name) => fs.unlink(name));

/** Fails if the path exists. */
export const createFile = (realPath: string, content: Buffer, attributes?: Attributes): Promise<void> =>
  pinned(realPath, (name) => writeNew(name, content, attributes));

/** By renaming, so that a full disk never leaves half a file and other hard links to it are not written through. */
export const replaceFile = (realPath: string, content: Buffer, attributes?: Attributes): Promise<void> =>
  pinned(realPath, async (name) => {
    const draft = path.join(path.dirname(name), `.pawl-${randomUUID()}`);
    await writeNew(draft, content, attributes);
    await removingOnFailure(draft, fs.rename(draft, name));
  });

async function writeNew(name: string, content: Buffer, attributes: Attributes | undefined): Promise<void> {
  const file = await fs.open(name, 'wx', attributes ? 0o600 : 0o666);
  const fill = async () => {
    await file.writeFile(content);
    if (!attributes) return;
    await file.chown(attributes.uid, attributes.gid).catch(unlessNotAllowed);
    await file.chmod(attributes.mode & 0o7777).catch(unlessNotAllowed);
  };
  await removingOnFailure(
    name,
    fill().finally(() => file.close()),
  );
}

/** Only root can give a file away, and some file systems have neither owners nor modes. */
function unlessNotAllowed(error: unknown): void {
  if (!['EPERM', 'EINVAL', 'ENOTSUP'].includes(errorCodeOf(error) ?? '')) throw error;
}

async function removingOnFailure(name: string, work: Promise<void>): Promise<void> {
  try {
    await work;
  } catch (error) {
    await fs.rm(name, { force: true });
    throw error;
  }
}
