// The script of action.yml: reads the step's inputs, starts or joins its turn, and writes its outputs.

import { createHash, randomUUID } from 'node:crypto';
import { appendFile, mkdtemp, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { Command, CommanderError } from 'commander';
import { z } from 'zod';
import { renderHtml } from '../../client/report/html.ts';
import { describeGaps } from '../../protocol/diffs.ts';
import { exitCodeOf, UsageError } from '../../protocol/errors.ts';
import { exitCodeOfEnvelope, isEnvelope, type Workspace } from '../../protocol/events.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import type { Start } from '../../protocol/request.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { parseOrRefuse } from '../../protocol/validation.ts';
import { abortOnSignal } from '../abort-on-signal.ts';
import { withTurnFlags } from '../flags.ts';
import { readPromptFile, startFrom, workspaceFrom, type TurnFlags } from '../request.ts';
import { followTurn, localModeOf, withSession, type Session } from '../session.ts';
import { setUpUnlessStopped } from '../terminal.ts';
import { jsonLine, plainText } from '../view/escape.ts';
import { startAndFollow } from './run.ts';

type NamedStart = Start & { id: string };

type Plan = { type: 'start'; start: NamedStart } | { type: 'join'; turn: TurnSummary };

export async function action(): Promise<number> {
  const job = readJob(process.env);
  const { flags, start } = await readInputs(job);
  return withSession(flags, async (session) => {
    const plan = await planRun(session, start);
    const exitCode = await carryOut(session, flags, plan);
    const id = plan.type === 'start' ? plan.start.id : plan.turn.turnId;
    if (await session.gateway.find(id)) await writeOutputs(session, id, job);
    return exitCode;
  });
}

/**
 * A turn to start, or one to join. A re-run goes by the thread's latest turn, since a resume comes after that one,
 * and a person may have continued the thread meanwhile.
 */
async function planRun({ gateway, view }: Session, start: NamedStart): Promise<Plan> {
  const { id, request, scheduling } = start;
  const first = await gateway.find(id);
  if (!first || first.status === 'running') return { type: 'start', start };
  // Starts nothing, but refuses an id that belongs to another request.
  await gateway.start(id, request, scheduling);
  const [latest = first] = await gateway.list({ threadId: first.threadId, limit: 1 });
  if (!latest.error || exitCodeOf(latest.error) !== 75) {
    view.notice(
      `Turn ${latest.turnId} is ${latest.status === 'running' ? 'running' : 'over'}. Nothing is started again.`,
    );
    return { type: 'join', turn: latest };
  }
  view.notice(`Turn ${latest.turnId} ended with ${latest.error.code}, which may have passed. Resuming it.`);
  const resume = {
    id: `${id.slice(0, 180)}-${createHash('sha256').update(latest.turnId).digest('hex').slice(0, 8)}`,
    // A later turn inherits all other options.
    request: {
      resume: latest.turnId,
      outputSchema: request.outputSchema,
      watch: request.watch,
      maxRounds: request.maxRounds,
    },
    scheduling,
  };
  return { type: 'start', start: resume };
}

function carryOut(session: Session, flags: TurnFlags, plan: Plan): Promise<number> {
  switch (plan.type) {
    case 'start':
      return startAndFollow(session, flags, plan.start, { followsWatch: false });
    case 'join':
      return join(session, plan.turn);
  }
}

/** Unlike `attach`, a signal aborts the turn: it is this job's. */
async function join(session: Session, turn: TurnSummary): Promise<number> {
  const { gateway, view } = session;
  const local = turn.status === 'running' ? localModeOf(session, turn) : undefined;
  if (!(await setUpUnlessStopped(async () => local?.prepareFor(turn.options)))) return 130;
  void abortOnSignal(() => gateway.abort(turn.turnId), view, pawlCommand('abort', turn.turnId));
  return exitCodeOfEnvelope(await followTurn(session, turn, { serve: true, onEvent: (event) => view.event(event) }));
}

const jobSchema = z.object({
  GITHUB_SERVER_URL: z.string(),
  GITHUB_REPOSITORY: z.string(),
  GITHUB_SHA: z.string(),
  GITHUB_REF: z.string().optional(),
  GITHUB_RUN_ID: z.string(),
  GITHUB_JOB: z.string(),
  /** The step's id, or a name and a number that the runner makes up. */
  GITHUB_ACTION: z.string(),
  GITHUB_WORKSPACE: z.string(),
  GITHUB_OUTPUT: z.string(),
  RUNNER_TEMP: z.string(),
  PAWL_ACTION_INPUTS: z.string(),
  PAWL_ACTION_MATRIX: z.string(),
  PAWL_URL: z.string().optional(),
  TEMPORAL_ADDRESS: z.string().optional(),
});

/** The variables that the runner and action.yml set for the script. */
export type Job = z.infer<typeof jobSchema>;

const readJob = (env: NodeJS.ProcessEnv): Job => parseOrRefuse(jobSchema, env, 'GitHub Actions environment');

export async function readInputs(job: Job): Promise<{ flags: TurnFlags; start: NamedStart }> {
  const { prompt, 'prompt-file': promptFile, ...named } = givenInputs(job);
  if (!prompt === !promptFile) throw new UsageError('Give one of the inputs prompt and prompt-file.');
  const flags = flagsFrom(named);
  if (flags.watch && !isRemote(job))
    throw new UsageError('The input watch needs PAWL_URL, since a watch outlasts the runner. Use pr instead.');
  const start = await startFrom(
    { ...flags, base: flags.base ?? defaultBase(flags, job) },
    {
      prompt: promptFile ? await readPromptFile(promptFile) : prompt,
      workspace: workspaceOf(flags, job),
    },
  );
  return { flags, start: { ...start, id: start.id ?? defaultId(job) } };
}

/** The runner passes an input that was left out as an empty one. */
function givenInputs({ PAWL_ACTION_INPUTS }: Job): Record<string, string> {
  let given: unknown;
  try {
    given = JSON.parse(PAWL_ACTION_INPUTS);
  } catch {
    throw new UsageError('PAWL_ACTION_INPUTS is not JSON.');
  }
  const inputs = Object.entries(parseOrRefuse(z.record(z.string(), z.string()), given, 'inputs'));
  return Object.fromEntries(inputs.map(([name, value]) => [name, value.trim()] as const).filter(([, value]) => value));
}

const SWITCHES = ['push', 'pr', 'draft', 'watch'];

function wordsOf(name: string, value: string): string[] {
  if (!SWITCHES.includes(name)) return [`--${name}=${value}`];
  if (!/^(true|false)$/i.test(value)) throw new UsageError(`Bad input: ${name} must be true or false.`);
  return /^true$/i.test(value) ? [`--${name}`] : [];
}

function flagsFrom(inputs: Record<string, string>): TurnFlags {
  const parser = withTurnFlags(new Command().exitOverride().configureOutput({ outputError() {} }));
  const words = Object.entries(inputs).flatMap(([name, value]) => wordsOf(name, value));
  try {
    return parser.parse(words, { from: 'user' }).opts<TurnFlags>();
  } catch (error) {
    throw error instanceof CommanderError ? new UsageError(error.message.replace(/^error:/, 'Bad input:')) : error;
  }
}

const isRemote = (job: Job) => Boolean(job.PAWL_URL || job.TEMPORAL_ADDRESS);

/** Workers clone the run's commit, which does not tell them its branch. */
function defaultBase({ push, pr, watch, repo, cd, ref }: TurnFlags, job: Job): string | undefined {
  if (!(push || pr || watch) || !isRemote(job) || repo || cd || ref) return undefined;
  return /^refs\/heads\/(.+)/.exec(job.GITHUB_REF ?? '')?.[1];
}

function workspaceOf(flags: TurnFlags, job: Job): Workspace {
  if (!isRemote(job) || flags.repo || flags.cd) return workspaceFrom(flags) ?? { path: job.GITHUB_WORKSPACE };
  return { git: { url: `${job.GITHUB_SERVER_URL}/${job.GITHUB_REPOSITORY}.git`, ref: flags.ref ?? job.GITHUB_SHA } };
}

/** The same for every attempt of a run. The words are for people; the hash tells steps apart. */
export function defaultId(job: Job): string {
  const words = [job.GITHUB_REPOSITORY, job.GITHUB_RUN_ID, job.GITHUB_JOB];
  const identity = [job.GITHUB_SERVER_URL, ...words, job.PAWL_ACTION_MATRIX, job.GITHUB_ACTION];
  const hash = createHash('sha256').update(JSON.stringify(identity)).digest('hex').slice(0, 12);
  return ['gha', ...words.map((word) => word.replace(/[^\w.-]/g, '-').slice(0, 50)), hash].join('-');
}

/** So that it fits in an environment variable, which Linux limits to 128 KiB. */
const MESSAGE_CHARACTERS = 30_000;

async function writeOutputs({ gateway, view }: Session, id: string, job: Job): Promise<void> {
  const record = await gateway.record(id);
  const envelope = record.events.findLast(isEnvelope);
  const completed = envelope?.type === 'TurnComplete' ? envelope : undefined;
  const message = plainText(completed?.lastAgentMessage ?? '');
  const { delivery } = record.turn;
  await setOutputs(job, {
    'turn-id': id,
    status: record.turn.status,
    'exit-code': envelope ? String(exitCodeOfEnvelope(envelope)) : '',
    'error-code': record.turn.error?.code ?? '',
    'final-message': message.slice(0, MESSAGE_CHARACTERS),
    'structured-output': completed?.output === undefined ? '' : jsonLine(completed.output).trimEnd(),
    branch: delivery?.branch ?? '',
    commit: delivery?.commit ?? '',
    'pr-url': delivery?.url ?? '',
    'pr-number': String(delivery?.number ?? ''),
    checked: String(delivery?.checked ?? ''),
  });

  const folder = await mkdtemp(path.join(job.RUNNER_TEMP, 'pawl-'));
  async function save(name: string, content: string | Uint8Array): Promise<string> {
    await writeFile(path.join(folder, name), content);
    return path.join(folder, name);
  }
  const { bytes, truncated, stale, ...gaps } = await gateway.diff(id, {});
  // Part of a patch would apply cleanly, and pass for the whole.
  if (truncated) view.notice('The change is over 32 MiB, so there is no patch file. Take it from the workspace.');
  else if (stale) view.notice('The patch is the last one known. The files may have changed since it was taken.');
  for (const gap of describeGaps(gaps)) view.notice(gap);
  await setOutputs(job, {
    'final-message-file': await save('final-message.txt', message),
    'patch-file': truncated || bytes.length === 0 ? '' : await save('changes.patch', bytes),
    'report-file': await save('report.html', renderHtml(record)),
  });
}

/** No value can guess the delimiter, so none can end early and set another output. */
function setOutputs({ GITHUB_OUTPUT }: Job, outputs: Record<string, string>): Promise<void> {
  const delimiter = randomUUID();
  const entries = Object.entries(outputs).map(([name, value]) => `${name}<<${delimiter}\n${value}\n${delimiter}\n`);
  return appendFile(GITHUB_OUTPUT, entries.join(''));
}
