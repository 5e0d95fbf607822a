import { lastEvent, type Turn } from '../../store/index.ts';
import { runShell, type Tool, type ToolContext, type ToolResult } from '../../tools/index.ts';
import type { Runtime } from '../runtime.ts';

const TIMEOUT_MS = 3_600_000;
const OUTPUT_TOKENS = 5000;

/** The handler of `--setup` or `--check`, or without a command that of the Stop hooks. */
export function dutyTool(runtime: Runtime, turn: Turn, cmd: string | undefined): Pick<Tool, 'run'> {
  if (cmd === undefined) return { run: (_, context) => askStopHooks(runtime, turn, context) };
  return {
    run: (_, context) =>
      runShell(runtime.sandbox, { cmd, timeoutMs: TIMEOUT_MS, maxOutputTokens: OUTPUT_TOKENS }, context),
  };
}

async function askStopHooks({ store, hooks }: Runtime, turn: Turn, context: ToolContext): Promise<ToolResult> {
  const answer = await store.throughOutage(() => lastEvent(store.db, turn.id, 'AgentMessage'));
  const about = { session_id: turn.threadId, turn_id: turn.id, cwd: context.sandbox.workspace };
  const { block } = await hooks.run(
    'Stop',
    { ...about, last_assistant_message: answer?.text ?? null, stop_hook_active: turn.checkRepairs > 0 },
    context,
  );
  if (context.signal.aborted) return { outcome: 'aborted', text: 'The hooks gave no answer.' };
  return block === undefined ? { outcome: 'completed', text: 'No hook objected.' } : { outcome: 'failed', text: block };
}
