import path from 'node:path';
import { spawnAgent } from '../agents/agents.ts';
import type { Runtime } from '../runtime.ts';
import { execCommand } from './exec-command.ts';
import { applyPatch, runPatch } from './patch/apply-patch.ts';
import { patchInCommand } from './patch/heredoc.ts';
import type { Tool } from './tool.ts';
import { updatePlan } from './update-plan.ts';
import { viewImage } from './view-image.ts';
import { writeStdin } from './write-stdin.ts';

export function builtInTools(runtime: Runtime): Tool[] {
  const exec = execCommand(runtime);
  // Models also send a patch as a shell command, although no such program exists.
  const execOrPatch: typeof exec = {
    ...exec,
    // A patch is not shell text, so no rule about commands applies to it.
    intentOf: (input) => ({ ...exec.intentOf?.(input), ...(patchInCommand(input.cmd) && { command: undefined }) }),
    run(input, context) {
      const found = patchInCommand(input.cmd);
      if (!found) return exec.run(input, context);
      const folders = [input.workdir, found.workdir].filter((folder) => typeof folder === 'string');
      return runPatch(
        found.patch,
        folders.length ? path.resolve(context.sandbox.workspace, ...folders) : undefined,
        context,
      );
    },
  };
  return [execOrPatch, writeStdin(runtime), applyPatch, updatePlan, viewImage(runtime), spawnAgent(runtime)];
}
