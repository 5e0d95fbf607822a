import fs from 'node:fs';
import path from 'node:path';
import { execa } from 'execa';
import which from 'which';
import { waitForLock } from '../../dist/sandbox/lock.js';
import { cacheFolder } from '../../dist/workers/programs.js';

/** Has `install` fill a folder of pawl's cache, unless it has done so before, and gives that folder. */
export async function installOnce({ name, source, installer, env = process.env }, install) {
  const cache = cacheFolder(env);
  const prefix = path.join(cache, 'packages', name);
  const finished = path.join(prefix, '.installed');
  if (fs.existsSync(finished)) return prefix;
  const program = await which(installer, { nothrow: true });
  if (!program) throw new Error(`The tests need ${name}. Install it, or ${installer} so that they can.`);

  // The lock would make the folder private.
  fs.mkdirSync(cache, { recursive: true });
  const lock = await waitForLock(path.join(cache, `install-${name}.lock`));
  try {
    if (fs.existsSync(finished)) return prefix;
    process.stderr.write(`Installing ${name} from ${source} into ${cache} (needed once)...\n`);
    fs.rmSync(prefix, { recursive: true, force: true });
    await install(prefix, (args) => execa(program, args, { stdin: 'ignore' }));
    fs.writeFileSync(finished, '');
    return prefix;
  } finally {
    lock.release();
  }
}

/** Installs a conda-forge package into pawl's cache, once, and gives the folder that it is in. */
export function condaPackage(name, env = process.env, version = '') {
  const spec = version ? `${name}=${version}` : name;
  return installOnce(
    { name: spec.replace('=', '-'), source: 'conda-forge', installer: 'micromamba', env },
    (prefix, micromamba) =>
      micromamba(['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '-c', 'conda-forge', spec]),
  );
}

/** The same for a version of a package on PyPI, in a virtual environment of its own. */
export function pythonPackage(name, version, extra) {
  return installOnce({ name: `${name}-${version}`, source: 'PyPI', installer: 'python3' }, async (prefix, python) => {
    await python(['-m', 'venv', prefix]);
    const requirement = `${name}${extra ? `[${extra}]` : ''}==${version}`;
    await execa(path.join(prefix, 'bin/pip'), ['install', '--quiet', '--no-compile', requirement], { stdin: 'ignore' });
  });
}

/** The same for a version of a package on npm that is too heavy for `npm ci`. */
export function npmPackage(name, version) {
  const folder = `${name.replace('@', '').replace('/', '-')}-${version}`;
  return installOnce({ name: folder, source: 'npm', installer: 'npm' }, (prefix, npm) =>
    npm(['install', '--prefix', prefix, '--ignore-scripts', '--no-audit', '--no-fund', `${name}@${version}`]),
  );
}

/** The same for a Debian package and those of its dependencies that the machine lacks. It needs no root. */
export function debianPackage(name, env = process.env) {
  return installOnce({ name, source: 'Debian', installer: 'apt-get', env }, async (prefix, apt) => {
    const state = path.join(prefix, 'apt');
    const archives = path.join(state, 'archives');
    for (const folder of ['lists', 'archives']) fs.mkdirSync(path.join(state, folder, 'partial'), { recursive: true });
    const apart = ['-o', `Dir::State::Lists=${state}/lists`, '-o', `Dir::Cache=${state}`, '-o', 'Debug::NoLocking=1'];
    await apt([...apart, 'update']);
    await apt([...apart, 'install', '--yes', '--download-only', '--no-install-recommends', name]);
    for (const file of fs.readdirSync(archives).filter((entry) => entry.endsWith('.deb'))) {
      await execa('dpkg-deb', ['--extract', path.join(archives, file), prefix]);
    }
    fs.rmSync(state, { recursive: true });
  });
}

const SHELL = 'chromium-headless-shell';

/** The machine's own Chromium, or else Debian's from pawl's cache, as conda-forge has none. It needs `env` to run. */
export async function findChromium() {
  const found = (await which('chromium', { nothrow: true })) ?? (await which(SHELL, { nothrow: true }));
  if (found) return { executablePath: found, env: {} };

  const lib = path.join(await debianPackage(SHELL), 'usr/lib');
  const { stdout: libraries } = await execa('find', [lib, '-name', '*.so*', '-printf', '%h\\n']);
  return {
    executablePath: path.join(lib, 'chromium', SHELL),
    env: { LD_LIBRARY_PATH: [...new Set(libraries.split('\n'))].join(path.delimiter) },
  };
}
