import { createHash } from 'node:crypto';
import { Command, CommanderError } from 'commander';
import { z } from 'zod';
import { UsageError } from '../../protocol/errors.ts';
import type { Workspace } from '../../protocol/events.ts';
import type { Start } from '../../protocol/request.ts';
import { parseOrRefuse } from '../../protocol/validation.ts';
import { readPromptFile } from '../files.ts';
import { withTurnFlags } from '../flags.ts';
import { startFrom, workspaceFrom, type TurnFlags } from '../request.ts';

const jobSchema = z.object({
  GITHUB_SERVER_URL: z.string(),
  GITHUB_REPOSITORY: z.string(),
  GITHUB_SHA: z.string(),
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

/** What the runner and action.yml tell the script. */
export type Job = z.infer<typeof jobSchema>;

export const readJob = (env: NodeJS.ProcessEnv): Job => parseOrRefuse(jobSchema, env, 'GitHub Actions environment');

export async function readInputs(job: Job): Promise<{ flags: TurnFlags; start: Start & { id: string } }> {
  const { prompt, 'prompt-file': promptFile, ...named } = givenInputs(job);
  if (!prompt === !promptFile) throw new UsageError('Give one of the inputs prompt and prompt-file.');
  const flags = flagsFrom(named);
  const start = await startFrom(flags, {
    prompt: promptFile ? await readPromptFile(promptFile) : prompt,
    workspace: workspaceOf(flags, job),
  });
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

function flagsFrom(inputs: Record<string, string>): TurnFlags {
  const parser = withTurnFlags(new Command().exitOverride().configureOutput({ outputError() {} }));
  const words = Object.entries(inputs).map(([name, value]) => `--${name}=${value}`);
  try {
    return parser.parse(words, { from: 'user' }).opts<TurnFlags>();
  } catch (error) {
    throw error instanceof CommanderError ? new UsageError(error.message.replace(/^error:/, 'Bad input:')) : error;
  }
}

function workspaceOf(flags: TurnFlags, job: Job): Workspace {
  const isRemote = Boolean(job.PAWL_URL || job.TEMPORAL_ADDRESS);
  if (!isRemote || flags.repo || flags.cd) return workspaceFrom(flags) ?? { path: job.GITHUB_WORKSPACE };
  return { git: { url: `${job.GITHUB_SERVER_URL}/${job.GITHUB_REPOSITORY}.git`, ref: flags.ref ?? job.GITHUB_SHA } };
}

/** The same for every attempt of a run. The words are for people; the hash tells steps apart. */
export function defaultId(job: Job): string {
  const words = [job.GITHUB_REPOSITORY, job.GITHUB_RUN_ID, job.GITHUB_JOB];
  const place = [job.GITHUB_SERVER_URL, ...words, job.PAWL_ACTION_MATRIX, job.GITHUB_ACTION];
  const hash = createHash('sha256').update(JSON.stringify(place)).digest('hex').slice(0, 12);
  return ['gha', ...words.map((word) => word.replace(/[^\w.-]/g, '-').slice(0, 50)), hash].join('-');
}
