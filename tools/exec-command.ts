import { z } from 'zod';
import type { Sandbox } from '../sandbox/index.ts';
import type { Sessions } from './sessions.ts';
import { DEFAULT_OUTPUT_TOKENS, DEFAULT_TIMEOUT_MS, runShell } from './shell.ts';
import type { Tool } from './tool.ts';

const MAX_TIMEOUT_MS = 3_600_000;
const MAX_OUTPUT_TOKENS = 25_000;

const DEFAULT_YIELD_MS = 10_000;
const AFTER_TYPING_MS = 1000;

const yieldTime = z
  .number()
  .min(0)
  .optional()
  .describe('How long to wait before a process that is still running is answered as a session.');
const yieldTimeOf = (given: number | undefined) => Math.min(given ?? DEFAULT_YIELD_MS, DEFAULT_TIMEOUT_MS);

// Not strict, because models also send keys that other agents' tools have.
const execInput = z.object({
  cmd: z.string().min(1).describe('The command, as bash text. It may have several lines.'),
  workdir: z.string().optional().describe('The folder to run in. Default: the working folder.'),
  timeout_ms: z
    .number()
    .positive()
    .optional()
    .describe(`When to kill the command. Default ${DEFAULT_TIMEOUT_MS}, at most ${MAX_TIMEOUT_MS}.`),
  max_output_tokens: z
    .number()
    .positive()
    .optional()
    .describe(`Longer output loses its middle. Default ${DEFAULT_OUTPUT_TOKENS}, at most ${MAX_OUTPUT_TOKENS}.`),
  tty: z.boolean().optional().describe('Runs it on a terminal, as a session that write_stdin can type into.'),
  yield_time_ms: yieldTime,
  sandbox_permissions: z
    .enum(['use_default', 'require_escalated'])
    .optional()
    .describe(
      "require_escalated asks a reviewer to run it outside the sandbox. There it cannot reach the sandbox's servers, and its background processes end with it.",
    ),
  justification: z.string().optional().describe('With require_escalated: why the task needs it.'),
});

export function execCommand(sandbox: Sandbox, sessions: Sessions): Tool<z.infer<typeof execInput>> {
  return {
    name: 'exec_command',
    description:
      'Runs a command in a new bash shell, waits for it, and returns its exit code and output. ' +
      'What it leaves in the background (server &) runs until the turn ends: later commands can reach it, kill it, ' +
      'and read its output in the log that the result names. A timeout kills all that the command started. ' +
      'Variables and the current folder do not carry over. Without tty there is no terminal and no input. ' +
      'With tty or yield_time_ms, a command that is still running goes on as a session, at most until the turn ends.',
    input: execInput,
    overlaps: true,
    escalates: true,
    intentOf: ({ cmd, sandbox_permissions, justification }) => ({
      command: cmd,
      escalation: sandbox_permissions === 'require_escalated' ? (justification ?? '') : undefined,
    }),
    run({ cmd, workdir, timeout_ms, max_output_tokens, tty, yield_time_ms }, context) {
      const isSession = tty === true || typeof yield_time_ms === 'number';
      const command = {
        cmd,
        workdir,
        timeoutMs: Math.min(timeout_ms ?? (isSession ? MAX_TIMEOUT_MS : DEFAULT_TIMEOUT_MS), MAX_TIMEOUT_MS),
        maxOutputTokens: Math.min(Math.ceil(max_output_tokens ?? DEFAULT_OUTPUT_TOKENS), MAX_OUTPUT_TOKENS),
        tty: tty === true,
      };
      return isSession
        ? sessions.start(command, yieldTimeOf(yield_time_ms), context)
        : runShell(sandbox, command, context);
    },
  };
}

const writeInput = z.object({
  session_id: z.int().describe('The ID that exec_command gave.'),
  chars: z
    .string()
    .max(100_000)
    .optional()
    .describe('What to type. End a line with \\n; \\u0003 is Ctrl-C. Leave it out to only wait.'),
  yield_time_ms: yieldTime,
});

export function writeStdin(sessions: Sessions): Tool<z.infer<typeof writeInput>> {
  return {
    name: 'write_stdin',
    description: 'Types into a running session of exec_command, or waits on it, and returns its new output.',
    input: writeInput,
    overlaps: false,
    intentOf: ({ chars }) => ({ typed: chars, canWrite: Boolean(chars) }),
    run: ({ session_id, chars, yield_time_ms }, context) =>
      sessions.type(
        session_id,
        chars ?? '',
        yieldTimeOf(yield_time_ms ?? (chars ? AFTER_TYPING_MS : undefined)),
        context,
      ),
  };
}
