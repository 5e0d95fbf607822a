import path from 'node:path';
import type { Supervisor } from '../commands/supervisor.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { execCommand } from './exec-command.ts';
import { applyPatch, runPatch } from './patch/apply-patch.ts';
import { patchInCommand } from './patch/heredoc.ts';
import type { Tool } from './tool.ts';

export function builtInTools(deps: { supervisor: Supervisor; sandbox: Sandbox }): Tool[] {
  const exec = execCommand(deps);
  // Models also send a patch as a shell command, although no such program exists.
  const execOrPatch: typeof exec = {
    ...exec,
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
  return [execOrPatch, applyPatch];
}
