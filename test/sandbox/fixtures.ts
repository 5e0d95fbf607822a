import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach } from '@jest/globals';
import { Secrets } from '../../protocol/secrets.ts';
import { Sandbox } from '../../sandbox/sandbox.ts';
import { normalizeArguments } from '../../tools/arguments.ts';
import { execCommand } from '../../tools/exec-command.ts';
import { schemaOf } from '../../tools/specs.ts';
import { findProgram } from '../../workers/programs.ts';

export const KEY = 'sk-test-0123456789abcdef';
export const sandboxedAndNot = ['workspace-write', 'danger-full-access'];

export async function until(check) {
  while (!check()) await sleep(10);
}

function readProc(pid, file) {
  try {
    return fs.readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

const pidsWhere = (test) => fs.readdirSync('/proc').map(Number).filter(Number.isInteger).filter(test);

export const processesNamed = (text) => pidsWhere((pid) => readProc(pid, 'cmdline').includes(text));
export const supervisorsOf = (parent) =>
  processesNamed('supervisor-process.js').filter((pid) => readProc(pid, 'status').includes(`\nPPid:\t${parent}\n`));
export const isAlive = (pid) => readProc(pid, 'cmdline') !== '';
/** A dying process loses its command line a moment before this holds. */
export const hasExited = (pid) => !/^State:\t[^ZX]/m.test(readProc(pid, 'status'));
export const megabytes = (pid, field) => parseInt(readProc(pid, 'status').split(`${field}:`)[1]) / 1024;

/** One sandbox for the calling file, and a function that makes a fresh workspace to run commands in. */
export function useSandbox() {
  const sandbox = new Sandbox(new Secrets([KEY]), () => findProgram('bwrap'));
  const tool = execCommand(sandbox);
  const roots = [];
  const env = { ...process.env };
  beforeAll(() => sandbox.probe('read-only'));
  afterEach(() => void (process.env = { ...env }));
  afterAll(async () => {
    await sandbox.close();
    for (const root of roots) fs.rmSync(root, { recursive: true, force: true });
  });

  // Not under /tmp by default: the sandbox has its own, which would hide the host's files for another reason.
  function newProject(mode = 'workspace-write', parent = '/var/tmp') {
    const root = fs.realpathSync(fs.mkdtempSync(path.join(parent, 'pawl-test-')));
    roots.push(root);
    const [workspace, state] = [`${root}/workspace`, `${root}/state`];
    fs.mkdirSync(workspace);
    const policy = {
      id: root,
      mode,
      workspace,
      home: `${state}/home`,
      tmp: `${state}/tmp`,
      hiddenPaths: [state],
      passEnv: [],
    };
    const file = (name) => path.resolve(policy.workspace, name);
    const run = async (cmd, input = {}, context = {}) => {
      // As the pipeline does.
      const parsed = tool.input.parse(normalizeArguments({ cmd, ...input }, schemaOf(tool)));
      const result = await tool.run(parsed, {
        sandbox: policy,
        progress() {},
        ...context,
      });
      return { ...result, output: result.text.split(/^Output:\n/m)[1] };
    };
    const write = (name, content, mode = 0o644) => {
      fs.mkdirSync(path.dirname(file(name)), { recursive: true });
      fs.writeFileSync(file(name), content, { mode });
      return file(name);
    };
    return { root, policy, file, run, write, exists: (name) => fs.existsSync(file(name)) };
  }
  return { newProject, sandbox, tool };
}
