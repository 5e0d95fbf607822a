// Bundles the programs that pawl starts: finding and compiling a thousand small modules is most of a short run.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';

const outdir = 'dist/bin';

/**
 * Before Node imports a CommonJS package, it parses the package for its exports. `require` spares that. A dynamic import
 * of one of these has only its `default`.
 */
const requiredPackages = {
  name: 'required-packages',
  setup(bundler) {
    bundler.onResolve({ filter: /^(@temporalio\/|(libsql|pino|undici)$)/ }, ({ path: name, namespace }) =>
      namespace === 'required' ? { external: true } : { path: name, namespace: 'required' },
    );
    bundler.onLoad({ filter: /./, namespace: 'required' }, ({ path: name }) => ({
      contents: `module.exports = require('${name}');`,
    }));
  },
};

/** pawl's messages are in English, and zod's translations are half of its size. */
const zodInEnglish = {
  name: 'zod-in-english',
  setup: (bundler) =>
    bundler.onLoad({ filter: /zod\/v4\/locales\/index\.js$/ }, () => ({
      contents: "export { default as en } from './en.js';",
    })),
};

/** Their Unicode tables take 40 ms to load, and most output is ASCII. Each of the two exports one function. */
const lazyTextWidth = {
  name: 'lazy-text-width',
  setup(bundler) {
    bundler.onResolve({ filter: /^(string-width|wrap-ansi)$/ }, ({ path: name, importer }) =>
      importer.startsWith(path.resolve('dist')) ? { path: name, namespace: 'lazy' } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'lazy' }, ({ path: name }) => ({
      contents: `export default (...args) => require('${name}').default(...args);`,
      resolveDir: '.',
    }));
  },
};

/** Imports each name from its own file. Through a folder's index, a command would load all of the folder for one name. */
const pastIndexes = {
  name: 'past-indexes',
  setup: (bundler) =>
    bundler.onLoad({ filter: /\.js$/ }, ({ path: file }) => {
      if (!file.startsWith(path.resolve('dist'))) return undefined;
      const direct = (whole, names, folder) => {
        const index = readFileSync(path.resolve(file, '..', folder, 'index.js'), 'utf8');
        const sources = [...index.matchAll(/^export \{([^}]*)\} from ['"]\.\/(.*)['"]/gm)];
        const imports = names
          .match(/\w+/g)
          .map((name) => [name, sources.find(([, list]) => list.match(/\w+/g).includes(name))]);
        if (imports.some(([, source]) => !source)) return whole;
        return imports.map(([name, source]) => `import { ${name} } from '${folder}/${source[2]}';`).join(' ');
      };
      return {
        contents: readFileSync(file, 'utf8').replace(/^import \{([^}]+)\} from ['"](\..*)\/index\.js['"];/gm, direct),
      };
    }),
};

rmSync(outdir, { recursive: true, force: true });
const options = {
  outdir,
  bundle: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  // These have native code or read files beside them, or should get their security fixes without a release of pawl.
  // AWS's libraries are bundled all the same: their releases from 2027 on need Node 22.
  external: [
    '@temporalio/*',
    '@modelcontextprotocol/*',
    '@opentelemetry/*',
    'google-auth-library',
    'libsql',
    'pg',
    'pino',
    'prom-client',
    'undici',
    'web-tree-sitter',
    'ws',
  ],
  plugins: [requiredPackages, zodInEnglish, lazyTextWidth, pastIndexes],
  banner: {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
  metafile: true,
};

const builds = await Promise.all([
  build({ ...options, entryPoints: { pawl: 'dist/cli/main.js' }, splitting: true }),
  // Each is one file with only what it uses, since a turn waits for it to start.
  build({
    ...options,
    entryPoints: {
      'supervisor-process': 'dist/sandbox/supervisor-process.js',
      'server-process': 'dist/workers/local/server-process.js',
    },
  }),
]);
const inputs = builds.flatMap(({ metafile }) => Object.keys(metafile.inputs));

const packages = new Set(inputs.flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []));
const notices = [...packages].sort().map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(path.join(folder, 'package.json'), 'utf8'));
  const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [
    `${name} ${version} (${license})`,
    ...texts.map((file) => readFileSync(path.join(folder, file), 'utf8')),
  ].join('\n\n');
});
writeFileSync(path.join(outdir, 'THIRD-PARTY-NOTICES.txt'), notices.join('\n\n---\n\n'));
