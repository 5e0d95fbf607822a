import path from 'node:path';
import {
  applyPatch,
  execCommand,
  patchInCommand,
  runPatch,
  updatePlan,
  viewImage,
  writeStdin,
  type Tool,
} from '../../tools/index.ts';
import { spawnAgent } from '../agents/agents.ts';
import type { Runtime } from '../runtime.ts';

export function builtInTools(runtime: Runtime): Tool[] {
  const exec = execCommand(runtime.sandbox, runtime.sessions);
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
  return [
    execOrPatch,
    writeStdin(runtime.sessions),
    applyPatch,
    updatePlan,
    viewImage(runtime.sandbox),
    spawnAgent(runtime),
  ];
}
