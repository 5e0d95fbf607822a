// Builds the console ahead, so that Preact is not installed with the package.
import { copyFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { STYLE } from '../dist/client/report/style.js';

const outdir = 'dist/console';

rmSync(outdir, { recursive: true, force: true });
await build({
  entryPoints: { app: 'console/main.tsx' },
  outdir,
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
});
// The timeline and the diff bring the report's style with them.
writeFileSync(`${outdir}/app.css`, STYLE + readFileSync('console/style.css', 'utf8'));
for (const file of ['index.html', 'icon.svg']) copyFileSync(`console/${file}`, `${outdir}/${file}`);

const notices = ['preact', 'hono', 'eventsource-parser'].map(
  (name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8')}`,
);
writeFileSync(`${outdir}/THIRD-PARTY-NOTICES.txt`, notices.join('\n\n---\n\n'));
