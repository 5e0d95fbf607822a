import { inputOf } from '../../protocol/calls.ts';
import { turnError } from '../../protocol/errors.ts';
import type { ToolCall } from '../../protocol/items.ts';
import { oneLine } from '../../protocol/text.ts';
import { describeIssues } from '../../protocol/validation.ts';
import type { CallResult } from '../../store/ledger.ts';
import type { Tool } from './tool.ts';
import type { Toolbox } from './toolbox.ts';

export const rejected = (reason: string): CallResult => ({
  outcome: 'rejected',
  executed: false,
  text: `The call was rejected and not run: ${reason}`,
});

/** The tool and input that a call names, or the result of a call that cannot run. */
export function validate(call: ToolCall, toolbox: Toolbox): { tool: Tool; input: unknown } | CallResult {
  const tool = toolbox.get(call.tool);
  if (!tool)
    return rejected(`there is no tool "${oneLine(call.tool, 100)}". The tools are: ${toolbox.names.join(', ')}.`);
  if (call.cut) return rejected('the output limit cut its arguments off. Send it again in smaller pieces.');

  if (call.payload === 'freeform' && !tool.freeformField) {
    const problem = `${tool.name} takes JSON arguments, but was called with freeform text`;
    const advice = 'The provider broke the tool contract: check that it supports function tools, then resume the turn.';
    return { ...rejected(`${problem}.`), fatal: turnError('Fatal', `${problem}. Nothing ran. ${advice}`) };
  }

  const given =
    call.payload === 'freeform' && tool.freeformField ? { [tool.freeformField]: call.arguments } : inputOf(call);
  if (!given) return rejected('its arguments are not a JSON object.');
  const parsed = tool.input.safeParse(given);
  return parsed.success
    ? { tool, input: parsed.data }
    : rejected(`invalid arguments: ${describeIssues(parsed.error)}.`);
}
