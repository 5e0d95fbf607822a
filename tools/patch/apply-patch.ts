import { z } from 'zod';
import { monotonicMs } from '../../sandbox/index.ts';
import type { Tool, ToolContext, ToolResult } from '../tool.ts';
import { PatchError, systemReason } from './errors.ts';
import { parsePatch } from './parse.ts';
import { planPatch, type FileOperation, type PatchPlan, type Step } from './plan.ts';

const description = `Adds, edits, moves and deletes files. Its input is the plain text of one patch, and nothing else, for example:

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

- Paths are relative to the working folder, with no quotes or stars around them. Missing folders are created.
- An update is a list of chunks in the file's order, each opened by "@@". In a chunk, a line starts with a space \
(context, kept), "-" (removed) or "+" (added). There are no line numbers.
- A chunk applies at the first place where it fits exactly, so give about three lines of context on each side. Where that is \
not unique, put a whole earlier line of the file, such as the function's header, after "@@ ". Several "@@" lines in a \
row narrow it further.
- Copy lines exactly, with their tabs and spaces. A chunk that differs in spacing or typography applies only if it fits \
one place, its added lines then take the file's indentation, and the output says so.
- A chunk of only "+" lines goes right after its "@@" line, or without one at the end of the file. "*** End of File" \
after a chunk ties it to the end.
- "*** Move to:" comes right after "*** Update File:", and chunks may follow it.
- Adding or moving onto an existing file is refused. To replace a file, delete it and add it in the same patch.
- Line endings and modes are kept for you. If any part does not fit, no file is changed.`;

const UNCHANGED = 'No file was changed.';
const MAX_LIST_BYTES = 16_000;
/** So few steps take moments, so an abort lets them finish rather than leave half a patch. */
const STEPS_WORTH_FINISHING = 20;

export const applyPatch: Tool<{ input: string }> = {
  name: 'apply_patch',
  description,
  input: z.object({ input: z.string().describe('The whole patch, from "*** Begin Patch" to "*** End Patch".') }),
  freeformField: 'input',
  overlaps: false,
  escalates: true,
  run: ({ input }, context) => runPatch(input, undefined, context),
};

/** Applies `patch`, whose paths are relative to `workdir`, itself relative to the turn's starting folder. */
export const runPatch = (patch: string, workdir: string | undefined, context: ToolContext): Promise<ToolResult> =>
  runOperations('patch', () => parsePatch(patch), workdir, context);

/** Checks all operations, and then makes them. `noun` is what the model knows them as. */
export async function runOperations(
  noun: 'patch' | 'edit' | 'write',
  operations: () => FileOperation[],
  workdir: string | undefined,
  context: ToolContext,
): Promise<ToolResult> {
  try {
    const plan = await planPatch(operations(), workdir ?? '.', context.sandbox, context.signal);
    if (!plan) return { outcome: 'aborted', text: `The ${noun} was stopped. ${UNCHANGED}` };
    return await runSteps(noun, plan, context);
  } catch (error) {
    if (!(error instanceof PatchError)) throw error;
    return { outcome: error.outcome, text: `The ${noun} was not applied. ${UNCHANGED}\n${error.message}` };
  }
}

async function runSteps(
  noun: string,
  { steps, notes, reports }: PatchPlan,
  { lease, signal }: ToolContext,
): Promise<ToolResult> {
  const check = notes.length
    ? `\n\nCheck that this is what you meant. Line numbers are from before the edit.\n${bounded(notes)}`
    : '';
  const progress = (done: number) => (done === 0 ? UNCHANGED : describePart(steps, done) + check);
  for (const [index, step] of steps.entries()) {
    if (monotonicMs() >= lease.expiresAt || (signal.aborted && steps.length - index > STEPS_WORTH_FINISHING)) {
      return { outcome: 'aborted', text: `The ${noun} was stopped. ${progress(index)}` };
    }
    try {
      await step.run();
    } catch (error) {
      return {
        outcome: 'failed',
        text: `The ${noun} failed at ${step.shown}: ${systemReason(error)}. ${progress(index)}`,
      };
    }
  }
  const lines = ['Success. Updated the following files:', list(filesIn(steps)), ...reports];
  return { outcome: 'completed', text: lines.join('\n') + check };
}

/** Steps run in the patch's order, so this is exact even where a list is too long to show whole. */
function describePart(steps: Step[], count: number): string {
  const [done, left] = [steps.slice(0, count), steps.slice(count)];
  const counts = `the first ${filesIn(done).length} of its ${filesIn(steps).length} changes to files were made`;
  return `It is partly applied: ${counts}, in the patch's order.\nDone:\n${list(done)}\nNot done:\n${list(left)}`;
}

const filesIn = (steps: Step[]) => steps.filter((step) => step.action !== 'folder');

const list = (steps: Step[]) => bounded(steps.map(({ action, shown }) => `${action} ${shown}`));

/** Drops whole lines from the middle, since half a path would name another file. */
function bounded(lines: string[]): string {
  const fitting = (from: string[]) => {
    let bytes = 0;
    return from.filter((line) => (bytes += Buffer.byteLength(line) + 1) <= MAX_LIST_BYTES / 2).length;
  };
  const [head, tail] = [fitting(lines), lines.length - fitting(lines.toReversed())];
  return (head < tail ? lines.toSpliced(head, tail - head, `[... ${tail - head} more lines ...]`) : lines).join('\n');
}
