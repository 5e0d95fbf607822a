import fs from 'node:fs';
import path from 'node:path';
import { execa } from 'execa';
import which from 'which';
import { waitForLock } from '../../dist/store/lock.js';
import { cacheFolder } from '../../dist/workers/paths.js';

/** Installs a conda-forge package into pawl's cache, once, and gives the folder that it is in. */
export async function condaPackage(name, env = process.env) {
  const cache = cacheFolder(env);
  const prefix = path.join(cache, 'packages', name);
  const finished = path.join(prefix, '.installed');
  if (fs.existsSync(finished)) return prefix;
  const micromamba = await which('micromamba', { nothrow: true });
  if (!micromamba) throw new Error(`The tests need ${name}. Install it, or micromamba so that they can.`);

  // The lock would make the folder private.
  fs.mkdirSync(cache, { recursive: true });
  const lock = await waitForLock(path.join(cache, 'install.lock'));
  try {
    if (fs.existsSync(finished)) return prefix;
    process.stderr.write(`Installing ${name} from conda-forge into ${cache} (needed once)...\n`);
    fs.rmSync(prefix, { recursive: true, force: true });
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    await execa(micromamba, ['create', '--yes', '--quiet', '--prefix', prefix, ...channel, name], { stdin: 'ignore' });
    fs.writeFileSync(finished, '');
    return prefix;
  } finally {
    lock.release();
  }
}
