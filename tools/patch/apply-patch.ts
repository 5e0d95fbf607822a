import { z } from 'zod';
import { cutMiddle } from '../../protocol/text.ts';
import { monotonicMs } from '../../sandbox/index.ts';
import type { Tool, ToolContext, ToolResult } from '../tool.ts';
import { PatchError, systemReason } from './errors.ts';
import { parsePatch } from './parse.ts';
import { planPatch, type Step } from './plan.ts';

const description = `Adds, edits, moves and deletes files. The input is one patch, for example:

*** Begin Patch
*** Add File: notes/todo.txt
+Every line of a new file starts with a plus sign.
*** Update File: src/cart.py
@@ def total(items):
     prices = [item.price for item in items]
-    return max(prices)
+    return sum(prices)
*** Update File: old-name.txt
*** Move to: new-name.txt
*** Delete File: unused.txt
*** End Patch

- Paths are relative to the working folder. Missing folders are created.
- An update is a list of chunks in the file's order, each opened by "@@". In a chunk, a line starts with a space \
(context, kept), "-" (removed) or "+" (added). There are no line numbers.
- A chunk applies at the first place where it fits, so give about three lines of context on each side. Where that is \
not unique, put a whole earlier line of the file, such as the function's header, after "@@ ". Several "@@" lines in a \
row narrow it further.
- A chunk of only "+" lines goes right after its "@@" line, or without one at the end of the file. "*** End of File" \
after a chunk ties it to the end.
- "*** Move to:" comes right after "*** Update File:", and chunks may follow it.
- Adding or moving onto an existing file is refused. To replace a file, delete it and add it in the same patch.
- Line endings and modes are kept for you. If any part does not fit, no file is changed.`;

const UNCHANGED = 'No file was changed.';
const MAX_LIST_BYTES = 16_000;

export const applyPatch: Tool<{ input: string }> = {
  name: 'apply_patch',
  description,
  input: z.object({ input: z.string().describe('The whole patch, from "*** Begin Patch" to "*** End Patch".') }),
  freeformField: 'input',
  overlaps: false,
  escalates: true,
  run: ({ input }, context) => runPatch(input, undefined, context),
};

/** Applies `patch`, whose paths are relative to `workdir`, itself relative to the workspace. */
export async function runPatch(patch: string, workdir: string | undefined, context: ToolContext): Promise<ToolResult> {
  try {
    const steps = await planPatch(parsePatch(patch), workdir ?? '.', context.sandbox);
    if (context.signal.aborted) return { outcome: 'aborted', text: `The patch was stopped. ${UNCHANGED}` };
    return await runSteps(steps, context);
  } catch (error) {
    if (!(error instanceof PatchError)) throw error;
    return { outcome: error.outcome, text: `The patch was not applied. ${UNCHANGED}\n${error.message}` };
  }
}

/** Writing takes moments, so an abort lets it finish rather than leave half a patch. A lapsed lease does not. */
async function runSteps(steps: Step[], { lease }: ToolContext): Promise<ToolResult> {
  for (const [index, step] of steps.entries()) {
    if (monotonicMs() >= lease.expiresAt) {
      return { outcome: 'aborted', text: `The patch was stopped. ${describeProgress(steps, index)}` };
    }
    try {
      await step.run();
    } catch (error) {
      return {
        outcome: 'failed',
        text: `The patch failed at ${step.shown}: ${systemReason(error)}. ${describeProgress(steps, index)}`,
      };
    }
  }
  const files = steps.filter((step) => step.action !== 'folder');
  return { outcome: 'completed', text: `Success. Updated the following files:\n${list(files)}` };
}

function describeProgress(steps: Step[], done: number): string {
  if (done === 0) return UNCHANGED;
  return `It is partly applied.\nDone:\n${list(steps.slice(0, done))}\nNot done:\n${list(steps.slice(done))}`;
}

const list = (steps: Step[]) =>
  cutMiddle(steps.map(({ action, shown }) => `${action} ${shown}`).join('\n'), MAX_LIST_BYTES);
