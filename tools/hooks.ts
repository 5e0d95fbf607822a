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
import { parseJsonObject } from '../protocol/items.ts';
import { cutMiddle } from '../protocol/text.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { Argv, Lease, Sandbox } from '../sandbox/index.ts';

const DEFAULT_TIMEOUT_MS = 60_000;
const TEXT_BYTES = 10_000;
const STDOUT_BYTES = 8 * 1024 * 1024;
const STDERR_BYTES = 64 * 1024;
const BLOCK_EXIT_CODE = 2;

interface HooksOptions {
  commands: Config['hooks'];
  functions?: HookFunctions;
  sandbox: Sandbox;
  /** Where commands run, and with which variables. */
  folder: string;
  env: NodeJS.ProcessEnv;
}

interface HookContext {
  signal: AbortSignal;
  lease: Lease;
}

/** What the hooks need of the tool that is called. */
export interface HookedTool {
  normalize(input: Record<string, unknown>): Record<string, unknown>;
  /** The call as a patch if it is an edit, with the arguments that a hook has `rewritten`, if any. */
  asPatch(rewritten: Record<string, unknown> | undefined): Promise<string | undefined>;
}

/** What the hooks of one event said, together. */
interface HookVerdict {
  block?: string;
  ask?: string;
  input?: Record<string, unknown>;
  context?: string;
}

type HookFunction = (input: never, options: { signal: AbortSignal }) => unknown;

type Hook = { matcher: RegExp; timeoutMs: number } & (
  | { type: 'command'; command: string }
  | { type: 'function'; run: HookFunction }
);

/** The operator's hooks. One that crashes, times out or answers nonsense blocks. */
export class Hooks {
  readonly #options: HooksOptions;
  readonly #hooks: Record<HookEvent, Hook[]>;

  constructor(options: HooksOptions) {
    const { commands, functions = {} } = options;
    const common = ({ matcher = '', timeout_ms = DEFAULT_TIMEOUT_MS }) => ({
      matcher: new RegExp(matcher),
      timeoutMs: timeout_ms,
    });
    const hooksOf = (event: HookEvent) => [
      ...commands[event].map((hook): Hook => ({ type: 'command', command: hook.command, ...common(hook) })),
      ...(functions[event] ?? []).map((hook): Hook => ({ type: 'function', run: hook.run, ...common(hook) })),
    ];
    this.#options = options;
    this.#hooks = { PreToolUse: hooksOf('PreToolUse'), PostToolUse: hooksOf('PostToolUse'), Stop: hooksOf('Stop') };
  }

  get hasStop(): boolean {
    return this.#hooks.Stop.length > 0;
  }

  /**
   * Runs the matching hooks in order, up to the first that blocks. Each sees the input as rewritten so far. A hook that
   * matches only `apply_patch` guards edits, so it also gets any call that `asPatch` can put as one.
   */
  async run<Event extends HookEvent>(
    event: Event,
    given: HookInputs[Event],
    context: HookContext,
    tool?: HookedTool,
  ): Promise<HookVerdict> {
    const verdict: HookVerdict = {};
    const bounded = (text: string) => cutMiddle(this.#options.sandbox.secrets.redact(text), TEXT_BYTES);
    const toolName = event === 'Stop' ? undefined : (given as HookInputs['PreToolUse']).tool_name;
    for (const hook of this.#hooks[event]) {
      const isMatch = toolName === undefined || hook.matcher.test(toolName);
      const patch = !isMatch && hook.matcher.test('apply_patch') ? await tool?.asPatch(verdict.input) : undefined;
      if (!isMatch && patch === undefined) continue;
      const call = isMatch
        ? verdict.input && { tool_input: verdict.input }
        : { tool_name: 'apply_patch', tool_input: { input: patch } };
      const input = { hook_event_name: event, ...given, ...call };
      const { decision, reason, hookSpecificOutput: specific = {} } = await this.#ask(hook, input, context);
      const why = bounded(specific.permissionDecisionReason || reason || 'it gave no reason');
      if (decision === 'block' || specific.permissionDecision === 'deny') return { block: why };
      if (specific.permissionDecision === 'ask') verdict.ask = why;
      if (specific.updatedInput && event === 'PreToolUse') {
        if (!isMatch) return { block: `it rewrites patches, and cannot rewrite ${toolName}. Use apply_patch.` };
        verdict.input = tool?.normalize(specific.updatedInput) ?? specific.updatedInput;
      }
      if (specific.additionalContext)
        verdict.context = bounded([verdict.context, specific.additionalContext].filter(Boolean).join('\n'));
    }
    return verdict;
  }

  async #ask(hook: Hook, input: object, context: HookContext): Promise<HookAnswer> {
    try {
      const answer = await (hook.type === 'command'
        ? this.#runCommand(hook.command, input, hook.timeoutMs, context)
        : runFunction(hook.run, input, hook.timeoutMs, context.signal));
      // Through JSON, so that a rewritten input is the same before and after it is stored.
      return parseOrRefuse(hookAnswerSchema, JSON.parse(JSON.stringify(answer ?? {})), 'answer');
    } catch (error) {
      return { decision: 'block', reason: `the hook failed: ${describeError(error)}` };
    }
  }

  /** Runs a hook's command unconfined, and returns its answer. Throws if it gave none. */
  async #runCommand(command: string, input: object, timeoutMs: number, context: HookContext): Promise<unknown> {
    const { sandbox, folder: cwd, env } = this.#options;
    const { signal, lease } = context;
    const scratch = await mkdtemp(path.join(tmpdir(), 'pawl-hook-'));
    try {
      // The supervisor has one pipe for a command's output, so stderr goes to a file.
      const stderrFile = path.join(scratch, 'stderr');
      const argv: Argv = ['/bin/sh', '-c', 'exec /bin/sh -c "$1" 2>"$2"', 'hook', command, stderrFile];
      const stdin = `${sandbox.secrets.stringify(input)}\n`;
      const options = { cwd, stdin, timeoutMs, maxOutputBytes: STDOUT_BYTES, signal, lease };
      const started = await sandbox.exec({ mode: 'operator', env }, argv, options);
      if (started.type === 'aborted') throw signal.reason;
      if (started.type === 'notStarted') throw new Error(started.cause);

      const { end, output } = await started.command.wait(signal);
      if (end.type === 'notStarted') throw new Error(end.cause);
      if (end.type !== 'exited') throw new Error(end.type === 'timedOut' ? 'it timed out' : 'it was stopped');
      const stderr = (await text(createReadStream(stderrFile, { end: STDERR_BYTES }))).trim();
      if (end.exitCode === BLOCK_EXIT_CODE) return { decision: 'block', reason: stderr };
      if (end.exitCode !== 0) throw new Error(`it exited with code ${end.exitCode}. ${stderr}`);
      if (!output.trimStart().startsWith('{')) return undefined;
      // Not JSON.parse, whose error would quote a piece of the output, and so perhaps a piece of a key.
      const answer = parseJsonObject(output.trim());
      if (!answer) throw new Error('its answer is not valid JSON');
      return answer;
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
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
