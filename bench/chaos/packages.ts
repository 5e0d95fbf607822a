import fs from 'node:fs';
import path from 'node:path';
import { CACHE } from '../shared/programs.ts';

/** Has `install` fill a folder of pawl's cache, unless that was done before, and gives the folder. */
export function installOnce(name: string, install: (folder: string) => void): string {
  const prefix = path.join(CACHE, 'packages', name);
  const isInstalled = () => fs.existsSync(path.join(prefix, '.installed'));
  if (isInstalled()) return prefix;
  console.error(`Installing ${name} into ${prefix} (needed once)...`);
  fs.mkdirSync(path.dirname(prefix), { recursive: true });
  // Beside its place, since another run may be installing it too.
  const draft = fs.mkdtempSync(`${prefix}-`);
  try {
    install(draft);
    fs.writeFileSync(path.join(draft, '.installed'), '');
    if (isInstalled()) return prefix;
    fs.rmSync(prefix, { recursive: true, force: true });
    fs.renameSync(draft, prefix);
    return prefix;
  } finally {
    fs.rmSync(draft, { recursive: true, force: true });
  }
}
