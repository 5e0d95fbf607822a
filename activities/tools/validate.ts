import { describeError, turnError } from '../../protocol/errors.ts';
import { inputOf, type ToolCall } from '../../protocol/items.ts';
import { oneLine } from '../../protocol/text.ts';
import { describeIssues } from '../../protocol/validation.ts';
import { rejected, type CallResult, type LedgerCall } from '../../store/index.ts';
import type { Tool } from '../../tools/index.ts';

export function findTool(call: ToolCall, { tools }: { tools: Tool[] }): Tool | CallResult {
  const names = oneLine(tools.map(({ name }) => name).join(', '), 2000);
  return (
    tools.find(({ name }) => name === call.tool) ??
    rejected(`there is no tool "${oneLine(call.tool, 100)}". The tools are: ${names}.`)
  );
}

/** The arguments of a call as the model sent them, or the result of a call that cannot run. */
export async function validate(call: LedgerCall, tool: Tool): Promise<{ input: unknown } | CallResult> {
  if (call.cut) return rejected('the output limit cut its arguments off. Send it again in smaller pieces.');
  if (call.redacted)
    return rejected("its arguments hold one of the worker's keys or passwords, where they now say [redacted].");
  if (call.payload === 'freeform' && !tool.freeformField) {
    const problem = `${tool.name} takes JSON arguments, but was called with freeform text`;
    const advice = 'The provider broke the tool contract: check that it supports function tools, then resume the turn.';
    return { ...rejected(`${problem}.`), fatal: turnError('Fatal', `${problem}. Nothing ran. ${advice}`) };
  }
  const input =
    call.payload === 'freeform' && tool.freeformField ? { [tool.freeformField]: call.arguments } : inputOf(call);
  if (!input) return rejected('its arguments are not a JSON object.');
  const valid = await validateInput(tool, input);
  return 'outcome' in valid ? valid : { input };
}

/** The arguments as the tool's schema turns them out. */
export async function validateInput(
  tool: Tool,
  input: unknown,
  problem = 'invalid arguments',
): Promise<{ input: unknown } | CallResult> {
  try {
    const parsed = await tool.input.safeParseAsync(input);
    return parsed.success ? { input: parsed.data } : rejected(`${problem}: ${describeIssues(parsed.error)}.`);
  } catch (error) {
    // A custom schema's transform may throw. Nothing has run yet.
    return rejected(`${problem}: ${describeError(error)}.`);
  }
}
