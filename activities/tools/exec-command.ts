import { z } from 'zod';
import { DEFAULT_OUTPUT_TOKENS, DEFAULT_TIMEOUT_MS, runShell, type ShellDeps } from '../commands/shell.ts';
import type { Tool } from './tool.ts';

const MAX_TIMEOUT_MS = 3_600_000;
const MAX_OUTPUT_TOKENS = 25_000;

// Models send null for what they leave out, and keys that other agents' tools have.
const input = z.object({
  cmd: z.string().min(1).describe('The command, as bash text. It may have several lines.'),
  workdir: z.string().nullish().describe('The folder to run in. Default: the workspace.'),
  timeout_ms: z
    .number()
    .positive()
    .nullish()
    .describe(`When to kill the command. Default ${DEFAULT_TIMEOUT_MS}, at most ${MAX_TIMEOUT_MS}.`),
  max_output_tokens: z
    .number()
    .positive()
    .nullish()
    .describe(`Longer output loses its middle. Default ${DEFAULT_OUTPUT_TOKENS}, at most ${MAX_OUTPUT_TOKENS}.`),
});

export type ExecCommandInput = z.infer<typeof input>;

export function execCommand(deps: ShellDeps): Tool<ExecCommandInput> {
  return {
    name: 'exec_command',
    description:
      'Runs a command in a new bash shell, waits for it, and returns its exit code and output. ' +
      'There is no terminal and no input. Background processes are killed when the command exits, ' +
      'so start a server and use it within one command.',
    input,
    overlaps: true,
    run: ({ cmd, workdir, timeout_ms, max_output_tokens }, context) =>
      runShell(
        deps,
        {
          cmd,
          workdir: workdir ?? undefined,
          timeoutMs: Math.min(timeout_ms ?? DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS),
          maxOutputTokens: Math.min(Math.ceil(max_output_tokens ?? DEFAULT_OUTPUT_TOKENS), MAX_OUTPUT_TOKENS),
        },
        context,
      ),
  };
}
