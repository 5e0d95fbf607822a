import fs from 'node:fs/promises';
import path from 'node:path';

/** The real path, as far as the path exists. */
export async function realPathOr(target: string): Promise<string> {
  try {
    return await fs.realpath(target);
  } catch {
    const parent = path.dirname(target);
    return parent === target ? target : path.join(await realPathOr(parent), path.basename(target));
  }
}
