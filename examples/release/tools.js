// For `pawl worker --tools`: a tool that acts outside the sandbox, and a hook that has each call of it approved.
import { mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { defineTool, RespondToModel } from 'pawl';
import { z } from 'zod';

const outbox = process.env.RELEASE_OUTBOX ?? 'outbox';

export const announceRelease = defineTool({
  name: 'announce_release',
  description: 'Announces a release to its users. This cannot be taken back.',
  input: z.object({ version: z.string().regex(/^\d+\.\d+\.\d+$/), notes: z.string().max(2000) }),
  async run({ version, notes }) {
    await mkdir(outbox, { recursive: true });
    await writeFile(path.join(outbox, `${version}.md`), notes, { flag: 'wx' }).catch((error) => {
      // Here nothing was written. After any other error that is unknown, so the turn should end as Fatal.
      throw error.code === 'EEXIST' ? new RespondToModel(`${version} was already announced.`) : error;
    });
    return `${version} is announced.`;
  },
});

/** @type {import('pawl').HookFunctions} */
export const hooks = {
  PreToolUse: [
    {
      matcher: '^announce_release$',
      run: () => ({
        hookSpecificOutput: { permissionDecision: 'ask', permissionDecisionReason: 'Users will see it.' },
      }),
    },
  ],
};
