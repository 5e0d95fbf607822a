import { isDeepStrictEqual } from 'node:util';
import { getTurn, type Gateway } from '../../client/gateway.ts';
import { UsageError } from '../../protocol/errors.ts';
import { describeWorkspace, type Workspace } from '../../protocol/events.ts';
import type { ExecFlags } from './flags.ts';

interface Operands {
  resumes: boolean;
  /** Undefined for a new thread, and with `--last`. */
  thread?: string;
  prompt?: string;
}

export function parseOperands(operands: string[], { last, all }: ExecFlags): Operands {
  if (operands[0] === 'review' || operands[0] === 'fork') {
    throw new UsageError(`${operands[0]}: pawl exec does not have this subcommand.`);
  }
  const resumes = operands[0] === 'resume';
  const rest = operands.slice(resumes ? 1 : 0);
  if (last && !resumes) throw new UsageError('--last needs resume.');
  if (all && !last) throw new UsageError('--all needs resume --last.');
  const thread = resumes && !last ? rest.shift() : undefined;
  if (resumes && !last && !thread) throw new UsageError('resume needs the id of a thread, or --last.');
  if (rest.length > 1) throw new UsageError('There is more than one prompt. Put it in quotes.');
  return { resumes, thread, prompt: rest[0] };
}

/** The newest turn, of one workspace if that is given. */
export async function lastTurnId(gateway: Gateway, workspace: Workspace | undefined): Promise<string> {
  let before: string | undefined;
  do {
    const page = await gateway.list({ before });
    const turn = page.find((listed) => !workspace || isDeepStrictEqual(listed.workspace, workspace));
    if (turn) return turn.turnId;
    before = page.at(-1)?.turnId;
  } while (before);
  throw new UsageError(`--last: there is no thread${workspace ? ` in ${describeWorkspace(workspace)}` : ''}.`);
}

export async function checkSameWorkspace(gateway: Gateway, id: string, named: Workspace): Promise<void> {
  const { workspace } = await getTurn(gateway, id);
  if (!isDeepStrictEqual(named, workspace)) {
    throw new UsageError(`--cd: this thread works in ${describeWorkspace(workspace)}, and cannot move.`);
  }
}
