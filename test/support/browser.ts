import path from 'node:path';
import { execa } from 'execa';
import { chromium } from 'playwright-core';
import which from 'which';
import { debianPackage } from './packages.js';

const SHELL = 'chromium-headless-shell';

/** The machine's own Chromium, or else Debian's from pawl's cache, as conda-forge has none. */
export async function launchChromium() {
  const found = (await which('chromium', { nothrow: true })) ?? (await which(SHELL, { nothrow: true }));
  if (found) return chromium.launch({ executablePath: found });

  const lib = path.join(await debianPackage(SHELL), 'usr/lib');
  const { stdout: libraries } = await execa('find', [lib, '-name', '*.so*', '-printf', '%h\\n']);
  return chromium.launch({
    executablePath: path.join(lib, 'chromium', SHELL),
    env: { ...process.env, LD_LIBRARY_PATH: [...new Set(libraries.split('\n'))].join(path.delimiter) },
  });
}
