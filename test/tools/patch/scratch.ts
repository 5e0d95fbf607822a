import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { runPatch } from '../../../tools/patch/apply-patch.ts';

export const patchOf = (...lines) => ['*** Begin Patch', ...lines, '*** End Patch'].join('\n');

const roots = [];
afterAll(() => roots.forEach((root) => fs.rmSync(root, { recursive: true, force: true })));

/** A workspace with `files`, a folder outside it, and a sandbox policy for it. */
export function scratch(files = {}, policy = {}) {
  const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'pawl-patch-')));
  roots.push(root);
  const [workspace, outside, home, tmp] = ['workspace', 'outside', 'state/home', 'state/tmp'].map((name) => {
    fs.mkdirSync(path.join(root, name), { recursive: true });
    return path.join(root, name);
  });
  const file = (name) => path.resolve(workspace, name);
  const write = (name, content) => {
    fs.mkdirSync(path.dirname(file(name)), { recursive: true });
    fs.writeFileSync(file(name), content);
  };
  for (const [name, content] of Object.entries(files)) write(name, content);
  const hiddenPaths = [path.join(root, 'state')];
  const context = {
    signal: new AbortController().signal,
    sandbox: { mode: 'workspace-write', workspace, home, tmp, hiddenPaths, passEnv: [], ...policy },
    lease: { expiresAt: Infinity, onRenew: () => () => {} },
    progress() {},
  };
  return {
    root,
    outside,
    context,
    file,
    write,
    read: (name) => fs.readFileSync(file(name), 'utf8'),
    mode: (name) => fs.statSync(file(name)).mode & 0o7777,
    apply: (...lines) => runPatch(patchOf(...lines), undefined, context),
    everything: () => describeTree(root),
  };
}

function describeTree(target) {
  const stats = fs.lstatSync(target);
  if (stats.isDirectory()) return fs.readdirSync(target).map((name) => [name, describeTree(path.join(target, name))]);
  return `${stats.mode} ${stats.ino} ${stats.isFile() ? fs.readFileSync(target, 'hex') : ''}`;
}
