import { writeFileSync } from 'node:fs';
import { describeError, UsageError } from '../../protocol/errors.ts';
import type { TurnEvent } from '../../protocol/events.ts';
import type { ExecFlags } from '../exec/flags.ts';
import { Projection } from '../exec/projection.ts';
import { settingsFrom } from '../exec/settings.ts';
import { checkSameWorkspace, lastTurnId, parseOperands } from '../exec/thread.ts';
import { readPrompt } from '../prompt.ts';
import { startFrom, workspaceFrom } from '../request.ts';
import { withSession, type Session } from '../session.ts';
import { printJson, secrets } from '../terminal.ts';
import type { View } from '../view/index.ts';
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
    const shown = json ? projected(view) : view;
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

function projected(view: View): View {
  const projection = new Projection();
  return withEvent(view, (event) => projection.linesOf(event).forEach(printJson));
}

function saveAnswer(file: string | undefined, answer: string): void {
  try {
    if (file !== undefined) writeFileSync(file, answer);
  } catch (error) {
    throw new UsageError(`--output-last-message ${file}: ${describeError(error)}`);
  }
}
