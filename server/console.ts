// The console's files. They hold no data, so they need no token.

import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import type { App } from './openapi.ts';

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join('; ');

const files = [
  { path: '/', name: 'index.html', type: 'text/html' },
  { path: '/console/app.js', name: 'app.js', type: 'text/javascript' },
  { path: '/console/app.css', name: 'app.css', type: 'text/css' },
  { path: '/console/icon.svg', name: 'icon.svg', type: 'image/svg+xml' },
];

export function addConsole(app: App): void {
  for (const { path, name, type } of files) {
    app.get(path, async (c) =>
      c.body(await readFile(createRequire(import.meta.url).resolve(`#dist/console/${name}`), 'utf8'), 200, {
        'content-type': `${type}; charset=utf-8`,
        'content-security-policy': POLICY,
        'cross-origin-opener-policy': 'same-origin',
        'referrer-policy': 'no-referrer',
      }),
    );
  }
}
