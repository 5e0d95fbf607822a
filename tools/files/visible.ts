// Reads a file for a read-only tool, which must see no more than a sandboxed command would.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import { RespondToModel } from '../../protocol/custom-tools.ts';
import { errorCodeOf } from '../../protocol/errors.ts';
import { BYTES_PER_TOKEN, COMMAND_HEADER, shellQuoted } from '../../protocol/text.ts';
import {
  hiddenPathsOf,
  isWithin,
  lineage,
  realPathOr,
  startFolderOf,
  type Sandbox,
  type SandboxPolicy,
} from '../../sandbox/index.ts';
import * as disk from '../patch/disk.ts';
import { hostPathOf } from '../patch/writable.ts';
import { runShell } from '../shell.ts';
import type { ToolContext } from '../tool.ts';

const TIMEOUT_MS = 30_000;

type Read = { type: 'read'; content: Buffer } | { type: 'notRead'; outcome: 'aborted' | 'rejected'; text: string };

/** At most `bytes` from the file's start, not yet redacted. Throws `RespondToModel` if a command could not read it. */
export async function readVisible(sandbox: Sandbox, path: string, bytes: number, context: ToolContext): Promise<Read> {
  const content = path.includes('\0') ? undefined : await readOwn(context.sandbox, path, bytes);
  return content ? { type: 'read', content } : readByCommand(sandbox, path, bytes, context);
}

/** The quick way, for a file in the turn's own folders, which the sandbox shows as they are. Undefined in any doubt. */
async function readOwn(policy: SandboxPolicy, path: string, bytes: number): Promise<Buffer | undefined> {
  try {
    const real = await fs.realpath(hostPathOf(policy, startFolderOf(policy), path));
    const roots = await Promise.all([policy.workspace, policy.home, policy.tmp].map(realPathOr));
    const root = roots.filter((folder) => isWithin(folder, real)).sort((a, b) => b.length - a.length)[0];
    // A workspace of / has the worker's own /proc and /tmp in it.
    if (root === undefined || root === '/') return undefined;
    const hidden = await Promise.all(hiddenPathsOf(policy).map(realPathOr));
    if (hidden.some((each) => each !== root && isWithin(root, each) && isWithin(each, real))) return undefined;
    return (await isOpenToCommands(real, root)) ? await disk.readFile(real, bytes) : undefined;
  } catch (error) {
    if (errorCodeOf(error) === undefined) throw error;
    return undefined;
  }
}

/** A worker that is root passes permissions that its commands, which have no capabilities, do not. */
async function isOpenToCommands(real: string, root: string): Promise<boolean> {
  if (process.getuid?.() !== 0) return true;
  const steps = await Promise.all(lineage(real).flatMap((step) => (isWithin(root, step) ? fs.lstat(step) : [])));
  return steps.every((stats) => stats.mode & ((stats.isDirectory() ? 0o1 : 0o4) << (stats.uid === 0 ? 6 : 0)));
}

/** The sandbox itself decides what can be seen. */
async function readByCommand(sandbox: Sandbox, path: string, bytes: number, context: ToolContext): Promise<Read> {
  const { sandbox: policy, signal, lease } = context;
  const file = path.startsWith('~/') ? `~/${shellQuoted(path.slice(2))}` : shellQuoted(path);
  const cmd = `set -o pipefail
    test -d ${file} && { echo 'it is a folder. List it with a command'; exit 1; }
    test -f ${file} || { echo 'there is no such file'; exit 1; }
    head -c ${bytes} < ${file} | base64`;
  const limits = { timeoutMs: TIMEOUT_MS, maxOutputTokens: Math.ceil((2 * bytes) / BYTES_PER_TOKEN) };
  // A read-only call must leave no process, and run no start command, so it has a sandbox of its own.
  const own = { ...policy, id: randomUUID(), start: undefined, allowHosts: [], mayGainHosts: false, usual: undefined };
  const reading = runShell(sandbox, { cmd, ...limits }, { sandbox: own, signal, lease });
  const { outcome, text } = await reading.finally(() => sandbox.stop(own.id));
  if (outcome === 'aborted' || outcome === 'rejected') return { type: 'notRead', outcome, text };
  const output = text.replace(COMMAND_HEADER, '');
  if (outcome === 'completed') return { type: 'read', content: Buffer.from(output, 'base64') };
  // What a timeout cut short is the file in base64, which no redaction would recognise.
  const cause = outcome === 'timedOut' ? 'it took too long' : output.trim().split('\n').at(-1)?.slice(0, 300);
  throw new RespondToModel(`${path} cannot be read: ${cause}`);
}
