import { existsSync, lstatSync, readlinkSync, realpathSync, statSync } from 'node:fs';
import fs from 'node:fs/promises';
import { createRequire } from 'node:module';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';

export function realHome(): string {
  try {
    return process.env.HOME || homedir();
  } catch {
    // The user is not in passwd, as in many containers.
    return '/nonexistent';
  }
}

/** Whether `path` is `folder` or lies inside it. Both must be absolute and normal. */
export const isWithin = (folder: string, path: string): boolean =>
  path === folder || path.startsWith(folder === '/' ? '/' : `${folder}/`);

/** `path` and each folder above it, from the inside out. */
export const lineage = (path: string): string[] =>
  dirname(path) === path ? [path] : [path, ...lineage(dirname(path))];

export const isFolder = (path: string): boolean => existsSync(path) && statSync(path).isDirectory();

export function requireFolder(path: string): void {
  if (!isFolder(path)) throw new Error(`there is no folder ${path}`);
}

/** The real paths of those that exist. */
export const realPaths = (paths: string[]): string[] => paths.flatMap((path) => realPath(path) ?? []);

/** Undefined for a path that is missing or out of reach. */
export function realPath(path: string): string | undefined {
  try {
    // Most paths asked about are missing, and an exception costs more than a second look.
    return existsSync(path) ? realpathSync.native(path) : undefined;
  } catch {
    return undefined;
  }
}

const MOST_LINKS = 8;

/** Whether the way to `path` takes a symbolic link that lies in one of `folders`, or too many to tell. */
export function crossesLinkIn(folders: string[], path: string, linksLeft = MOST_LINKS): boolean {
  return lineage(path).some((step) => {
    if (!existsSync(step) || !lstatSync(step).isSymbolicLink()) return false;
    const parent = realPath(dirname(step)) ?? dirname(step);
    if (linksLeft === 0 || folders.some((folder) => isWithin(folder, parent))) return true;
    return crossesLinkIn(folders, resolve(parent, readlinkSync(step)), linksLeft - 1);
  });
}

/** The real path, as far as the path exists. */
export async function realPathOr(target: string): Promise<string> {
  try {
    return await fs.realpath(target);
  } catch {
    const parent = dirname(target);
    return parent === target ? target : join(await realPathOr(parent), basename(target));
  }
}

/** The path of a built file, whether the caller runs from `dist/` or, as in tests, from the source. */
export const builtFile = (path: string): string => createRequire(import.meta.url).resolve(`#dist/${path}`);
