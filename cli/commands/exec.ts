import { writeFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { getTurn, type Gateway } from '../../client/gateway.ts';
import { describeError, UsageError } from '../../protocol/errors.ts';
import { describeWorkspace, type TurnEvent, type Workspace } from '../../protocol/events.ts';
import { CodexEvents } from '../exec/events.ts';
import { settingsFrom } from '../exec/settings.ts';
import type { ExecFlags } from '../flags.ts';
import { readPrompt, startFrom, workspaceFrom } from '../request.ts';
import { withSession, type Session } from '../session.ts';
import { printJson, secrets } from '../terminal.ts';
import type { View } from '../view/view.ts';
import { startAndFollow } from './run.ts';

export async function exec(operands: string[], flags: ExecFlags): Promise<number> {
  // Codex has one exit code for every failure, also for a signal that ends the process at once.
  process.on('exit', (code) => void (process.exitCode = code === 0 ? 0 : 1));
  const env = flags.color === 'never' ? { ...process.env, NO_COLOR: '1' } : process.env;
  secrets.add(env.CODEX_API_KEY?.trim());
  const { json, cd, image, outputSchema, outputLastMessage } = flags;
  const { resumes, thread, prompt: argument } = parseOperands(operands, flags);
  const { options, operatorOnly, amend } = settingsFrom(flags, env);
  const named = workspaceFrom({ cd });
  if (env.PAWL_URL && !named && !thread && !flags.all) {
    throw new UsageError('With PAWL_URL the workspace has no default. Give --cd, a folder of the worker.');
  }
  const workspace = named ?? { path: process.cwd() };
  const prompt = await readPrompt(argument);

  async function runTurn(session: Session): Promise<number> {
    const { gateway, local, view } = session;
    if (!local && operatorOnly.length > 0) {
      throw new UsageError(`${operatorOnly.join(', ')}: only in local mode. The workers' own configuration applies.`);
    }
    if (!local && env.CODEX_API_KEY) view.notice('CODEX_API_KEY has no effect here: the workers use their own keys.');
    const resume = resumes ? (thread ?? (await lastTurnId(gateway, flags.all ? undefined : workspace))) : undefined;
    if (resume && named) await checkSameWorkspace(gateway, resume, named);
    const fields = { ...options, prompt, ...(resume ? { resume } : { workspace }) };
    const start = await startFrom({ image, outputSchema }, fields);

    // Finds a bad path before tokens are spent, and leaves no earlier answer behind a turn that fails.
    saveAnswer(outputLastMessage, '');
    let answer = '';
    const shown = json ? codexView(view) : view;
    const event = (seen: TurnEvent) => {
      if (seen.type === 'TurnComplete' && !seen.error) answer = seen.lastAgentMessage ?? '';
      shown.event(seen);
    };
    const code = await startAndFollow({ ...session, view: withEvent(view, event) }, {}, start);
    saveAnswer(outputLastMessage, answer);
    return code;
  }
  return withSession({ json, amend }, runTurn, env);
}

const withEvent = (view: View, event: View['event']): View => ({
  event,
  notice: (text) => view.notice(text),
  close: () => view.close(),
});

function codexView(view: View): View {
  const codex = new CodexEvents();
  return withEvent(view, (event) => codex.linesOf(event).forEach(printJson));
}

function saveAnswer(file: string | undefined, answer: string): void {
  try {
    if (file !== undefined) writeFileSync(file, answer);
  } catch (error) {
    throw new UsageError(`--output-last-message ${file}: ${describeError(error)}`);
  }
}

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
async function lastTurnId(gateway: Gateway, workspace: Workspace | undefined): Promise<string> {
  let before: string | undefined;
  do {
    const page = await gateway.list({ before });
    const turn = page.find((listed) => !workspace || isDeepStrictEqual(listed.workspace, workspace));
    if (turn) return turn.turnId;
    before = page.at(-1)?.turnId;
  } while (before);
  throw new UsageError(`--last: there is no thread${workspace ? ` in ${describeWorkspace(workspace)}` : ''}.`);
}

async function checkSameWorkspace(gateway: Gateway, id: string, named: Workspace): Promise<void> {
  const { workspace } = await getTurn(gateway, id);
  if (!isDeepStrictEqual(named, workspace)) {
    throw new UsageError(`--cd: this thread works in ${describeWorkspace(workspace)}, and cannot move.`);
  }
}
