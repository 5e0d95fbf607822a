import { z } from 'zod';
import { yieldTime, yieldTimeOf } from './exec-command.ts';
import type { Sessions } from './sessions.ts';
import type { Tool } from './tool.ts';

const AFTER_TYPING_MS = 1000;

const input = z.object({
  session_id: z.coerce.number().int().describe('The ID that exec_command gave.'),
  chars: z
    .string()
    .max(100_000)
    .nullish()
    .describe('What to type. End a line with \\n; \\u0003 is Ctrl-C. Leave it out to only wait.'),
  yield_time_ms: yieldTime,
});

export function writeStdin({ sessions }: { sessions: Sessions }): Tool<z.infer<typeof input>> {
  return {
    name: 'write_stdin',
    description: 'Types into a running session of exec_command, or waits on it, and returns its new output.',
    input,
    overlaps: false,
    intentOf: ({ chars }) => ({ typed: chars ?? undefined, canWrite: Boolean(chars) }),
    run: ({ session_id, chars, yield_time_ms }, context) =>
      sessions.type(
        session_id,
        chars ?? '',
        yieldTimeOf(yield_time_ms ?? (chars ? AFTER_TYPING_MS : undefined)),
        context,
      ),
  };
}
