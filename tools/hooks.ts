import { createReadStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import type { Config } from '../protocol/config.ts';
import { describeError } from '../protocol/errors.ts';
import {
  hookAnswerSchema,
  type HookAnswer,
  type HookEvent,
  type HookFunctions,
  type HookInputs,
} from '../protocol/hooks.ts';
import { cutMiddle } from '../protocol/text.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { Lease, Supervisor } from '../sandbox/index.ts';

const DEFAULT_TIMEOUT_MS = 60_000;
const TEXT_BYTES = 10_000;

/** What the hooks of one event said, together. */
interface HookVerdict {
  block?: string;
  ask?: string;
  input?: Record<string, unknown>;
  context?: string;
}

interface Hook {
  matcher: RegExp;
  answer(input: object, run: HookRun): Promise<unknown>;
}

type HookFunction = (input: never, options: { signal: AbortSignal }) => unknown;

/** The operator's hooks. One that crashes, times out or answers nonsense blocks. */
export class Hooks {
  readonly #hooks: Record<HookEvent, Hook[]>;
  readonly #place: HookPlace;

  constructor({
    commands,
    functions = {},
    ...place
  }: HookPlace & { commands: Config['hooks']; functions?: HookFunctions }) {
    const hooksOf = (event: HookEvent) =>
      [...commands[event], ...(functions[event] ?? [])].map((hook): Hook => {
        const timeoutMs = hook.timeout_ms ?? DEFAULT_TIMEOUT_MS;
        return {
          matcher: new RegExp(hook.matcher ?? ''),
          answer: (input, run) =>
            'command' in hook
              ? runCommandHook(hook.command, input, timeoutMs, place, run)
              : runFunction(hook.run, input, timeoutMs, run.signal),
        };
      });
    this.#hooks = { PreToolUse: hooksOf('PreToolUse'), PostToolUse: hooksOf('PostToolUse'), Stop: hooksOf('Stop') };
    this.#place = place;
  }

  get hasStop(): boolean {
    return this.#hooks.Stop.length > 0;
  }

  /** Runs the matching hooks in order, up to the first that blocks. Each sees the input as rewritten so far. */
  async run<Event extends HookEvent>(event: Event, given: HookInputs[Event], run: HookRun): Promise<HookVerdict> {
    const verdict: HookVerdict = {};
    const bounded = (text: string) => cutMiddle(this.#place.supervisor.secrets.redact(text), TEXT_BYTES);
    for (const hook of this.#hooks[event]) {
      if ('tool_name' in given && !hook.matcher.test(given.tool_name)) continue;
      const input = { hook_event_name: event, ...given, ...(verdict.input && { tool_input: verdict.input }) };
      const {
        decision,
        reason,
        hookSpecificOutput: specific = {},
      } = await hook
        .answer(input, run)
        // Through JSON, so that a rewritten input is the same before and after it is stored.
        .then((answer) => parseOrRefuse(hookAnswerSchema, JSON.parse(JSON.stringify(answer ?? {})), 'answer'))
        .catch((error: unknown): HookAnswer => ({
          decision: 'block',
          reason: `the hook failed: ${describeError(error)}`,
        }));
      const why = bounded(specific.permissionDecisionReason || reason || 'it gave no reason');
      if (decision === 'block' || specific.permissionDecision === 'deny') return { block: why };
      if (specific.permissionDecision === 'ask') verdict.ask = why;
      if (specific.updatedInput && event === 'PreToolUse') verdict.input = specific.updatedInput;
      if (specific.additionalContext)
        verdict.context = bounded([verdict.context, specific.additionalContext].filter(Boolean).join('\n'));
    }
    return verdict;
  }
}

function runFunction(hook: HookFunction, input: object, timeoutMs: number, stop: AbortSignal): Promise<unknown> {
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), timeoutMs);
  const signal = AbortSignal.any([stop, timeout.signal]);
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    signal.addEventListener('abort', () => reject(new Error(stop.aborted ? 'it was stopped' : 'it timed out')));
    // A copy, so that only `updatedInput` can change the call.
    Promise.resolve(hook(structuredClone(input) as never, { signal })).then(resolve, reject);
  }).finally(() => clearTimeout(timer));
}

const STDOUT_BYTES = 8 * 1024 * 1024;
const STDERR_BYTES = 64 * 1024;
const BLOCK_EXIT_CODE = 2;

export interface HookPlace {
  supervisor: Supervisor;
  folder: string;
  env: NodeJS.ProcessEnv;
}

export interface HookRun {
  signal: AbortSignal;
  lease: Lease;
}

/** Runs a hook's command outside the sandbox, and returns its answer. Throws if it gave none. */
export async function runCommandHook(
  command: string,
  input: object,
  timeoutMs: number,
  place: HookPlace,
  { signal, lease }: HookRun,
): Promise<unknown> {
  const { supervisor, folder: cwd } = place;
  const holdsNoKey = (entry: [string, string | undefined]): entry is [string, string] =>
    entry[1] !== undefined && supervisor.secrets.redact(entry[1]) === entry[1];
  const scratch = await mkdtemp(path.join(tmpdir(), 'pawl-hook-'));
  try {
    signal.throwIfAborted();
    // The supervisor has one pipe for a command's output, so stderr goes to a file.
    const stderrFile = path.join(scratch, 'stderr');
    const argv: [string, ...string[]] = ['/bin/sh', '-c', 'exec /bin/sh -c "$1" 2>"$2"', 'hook', command, stderrFile];
    const env = Object.fromEntries(Object.entries(place.env).filter(holdsNoKey));
    const running = supervisor.start(
      { argv, cwd, env, stdin: `${supervisor.secrets.stringify(input)}\n`, timeoutMs, maxOutputBytes: STDOUT_BYTES },
      { lease },
    );
    const stop = () => running.stop();
    signal.addEventListener('abort', stop);
    const { end, output } = await running.result.finally(() => signal.removeEventListener('abort', stop));
    if (end.kind !== 'exited')
      throw new Error(
        end.kind === 'timedOut' ? 'it timed out' : end.kind === 'notStarted' ? end.cause : 'it was stopped',
      );

    const stderr = (await text(createReadStream(stderrFile, { end: STDERR_BYTES }))).trim();
    if (end.exitCode === BLOCK_EXIT_CODE) return { decision: 'block', reason: stderr };
    if (end.exitCode !== 0) throw new Error(`it exited with code ${end.exitCode}. ${stderr}`);
    return output.trimStart().startsWith('{') ? JSON.parse(output.trim()) : undefined;
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
