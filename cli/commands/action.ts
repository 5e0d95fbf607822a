import { createHash } from 'node:crypto';
import { describeError, exitCodeOf } from '../../protocol/errors.ts';
import { exitCodeOfEnvelope } from '../../protocol/events.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import type { Start } from '../../protocol/request.ts';
import { readInputs, readJob } from '../action/inputs.ts';
import { writeOutputs } from '../action/outputs.ts';
import { followTurn } from '../follow.ts';
import { localModeOf, withSession, type Session } from '../session.ts';
import { setUpUnlessStopped, stopSignal } from '../terminal.ts';
import { startAndFollow } from './run.ts';

type NamedStart = Start & { id: string };

/** The script of action.yml. */
export async function action(): Promise<number> {
  const job = readJob(process.env);
  const { flags, start } = await readInputs(job);
  return withSession(flags, async (session) => {
    const next = await nextMove(session, start);
    const isStart = 'request' in next;
    const exitCode = await (isStart ? startAndFollow(session, flags, next) : join(session, next));
    const id = isStart ? next.id : next.turnId;
    if (await session.gateway.find(id)) await writeOutputs(session, id, job);
    return exitCode;
  });
}

/**
 * A turn to start, or one to join. A re-run goes by the thread's latest turn, since a resume comes after that one,
 * and a person may have continued the thread meanwhile.
 */
async function nextMove({ gateway, view }: Session, start: NamedStart): Promise<NamedStart | TurnSummary> {
  const { id, request, scheduling } = start;
  const first = await gateway.find(id);
  if (!first || first.status === 'running') return start;
  // Starts nothing, but refuses an id that belongs to another request.
  await gateway.start(id, request, scheduling);
  const [latest = first] = await gateway.list({ threadId: first.threadId, limit: 1 });
  if (!latest.error || exitCodeOf(latest.error) !== 75) {
    view.notice(
      `Turn ${latest.turnId} is ${latest.status === 'running' ? 'running' : 'over'}. Nothing is started again.`,
    );
    return latest;
  }
  view.notice(`Turn ${latest.turnId} ended with ${latest.error.code}, which may have passed. Resuming it.`);
  return {
    id: `${id.slice(0, 180)}-${createHash('sha256').update(latest.turnId).digest('hex').slice(0, 8)}`,
    // A later turn inherits all other options.
    request: { resume: latest.turnId, outputSchema: request.outputSchema },
    scheduling,
  };
}

/** Unlike `attach`, a signal aborts the turn: it is this job's. */
async function join(session: Session, turn: TurnSummary): Promise<number> {
  const { gateway, view } = session;
  const local = turn.status === 'running' ? localModeOf(session, turn) : undefined;
  if (!(await setUpUnlessStopped(async () => local?.prepareFor(turn.options)))) return 130;
  const abort = () => gateway.abort(turn.turnId).catch((error: unknown) => view.notice(describeError(error)));
  stopSignal().addEventListener('abort', () => void abort());
  return exitCodeOfEnvelope(await followTurn(session, turn, { serve: true, onEvent: (event) => view.event(event) }));
}
