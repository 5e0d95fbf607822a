import { statSync } from 'node:fs';
import path from 'node:path';
import { newTurnId } from '../../client/ids.ts';
import { describeError, UsageError } from '../../protocol/errors.ts';
import { exitCodeOfEnvelope } from '../../protocol/events.ts';
import {
  inheritOptions,
  optionsOf,
  turnIdSchema,
  turnRequestSchema,
  type TurnOptions,
  type TurnRequest,
} from '../../protocol/request.ts';
import { parseOrRefuse } from '../../protocol/validation.ts';
import { followTurn } from '../follow.ts';
import { readPrompt } from '../prompt.ts';
import { withSession, type CommonFlags, type Session } from '../session.ts';
import { setUpUnlessStopped, stopSignal } from '../terminal.ts';
import { abortTurn } from './abort.ts';

export interface TurnFlags extends CommonFlags, TurnOptions {
  id?: string;
  cd?: string;
}

export type RunFlags = TurnFlags;

const requestFrom = ({ model, provider, sandbox }: TurnFlags, fields: TurnRequest) =>
  parseOrRefuse(turnRequestSchema, { ...fields, model, provider, sandbox }, 'request');

export async function run(prompt: string | undefined, flags: RunFlags, env = process.env): Promise<number> {
  // Most likely an unset variable, and the current folder is not what was meant.
  if (flags.cd === '') throw new UsageError('--cd: must not be empty.');
  const folder = path.resolve(flags.cd ?? '.');
  const request = requestFrom(flags, { prompt: await readPrompt(prompt), workspace: { path: folder } });
  return withSession(
    flags,
    (session) => startAndFollow(session, flags, request, () => ({ folder, options: optionsOf(request) })),
    env,
  );
}

export async function resume(earlierId: string, prompt: string | undefined, flags: TurnFlags): Promise<number> {
  const request = requestFrom(flags, {
    resume: earlierId,
    prompt: prompt === undefined ? prompt : await readPrompt(prompt),
  });
  return withSession(flags, (session) =>
    startAndFollow(session, flags, request, async () => {
      const thread = await session.gateway.thread(earlierId);
      const folder = thread[0]?.workspace.path ?? '';
      if (flags.cd !== undefined && path.resolve(flags.cd) !== folder) {
        throw new UsageError(
          `--cd: this thread works in ${folder}. For another folder, start a new one with pawl run.`,
        );
      }
      const options = [...thread.map((turn) => turn.options), optionsOf(request)].reduce(inheritOptions, {});
      const left = thread.find(
        (turn) => turn.status === 'running' && turn.turnId !== flags.id && !session.local.isServed(turn.turnId),
      );
      return { folder, options, leftOpen: left?.turnId };
    }),
  );
}

/** What a turn will need, to be checked before it starts. */
interface Needs {
  folder: string;
  options: TurnOptions;
  /** An earlier turn of the thread whose command was killed. */
  leftOpen?: string;
}

async function startAndFollow(
  session: Session,
  flags: TurnFlags,
  request: TurnRequest,
  needs: () => Needs | Promise<Needs>,
) {
  const { gateway, view, local } = session;
  const id = flags.id === undefined ? newTurnId() : parseOrRefuse(turnIdSchema, flags.id, '--id');
  const known = await gateway.find(id);
  const isReady = await setUpUnlessStopped(async () => {
    if (known && known.status !== 'running') return;
    const { folder, options, leftOpen } = await needs();
    checkFolder(folder);
    await local.prepareFor(known?.options ?? options);
    if (leftOpen) {
      view.notice(`Turn ${leftOpen} was left open by a command that was killed. Ending it first.`);
      await abortTurn(session, leftOpen);
    }
  });
  if (!isReady) return 130;

  const starting = gateway.start(id, request);
  stopSignal().addEventListener(
    'abort',
    () => void starting.then(() => gateway.abort(id)).catch((error: unknown) => view.notice(describeError(error))),
  );
  await starting;
  return exitCodeOfEnvelope(await followTurn(session, id, { serve: true, onEvent: (event) => view.event(event) }));
}

function checkFolder(folder: string): void {
  let isFolder: boolean | undefined;
  try {
    isFolder = statSync(folder, { throwIfNoEntry: false })?.isDirectory();
  } catch (error) {
    throw new UsageError(`Cannot work in ${folder}: ${describeError(error)}`);
  }
  if (!isFolder)
    throw new UsageError(
      `Cannot work in ${folder}: ${isFolder === false ? 'it is not a folder' : 'there is no such folder'}.`,
    );
}
