import { RespondToModel } from '../../protocol/custom-tools.ts';
import { describeError } from '../../protocol/errors.ts';
import type { CallKey } from '../../protocol/workflow.ts';
import { monotonicMs, type SandboxPolicy } from '../../sandbox/index.ts';
import type { CallResult, LedgerCall, Parking, Turn } from '../../store/index.ts';
import type { Tool, ToolContext, ToolResult } from '../../tools/index.ts';
import type { Interruption } from '../oversight.ts';
import type { HeldLease } from './held-lease.ts';

/** The handler started, and what it did is unknown. */
export interface Lost {
  lost: string;
}

const PARTLY = 'It may have partly run.';

const earlyEnds: Record<Interruption | 'timeUp' | 'lapsed', Pick<CallResult, 'outcome' | 'text'>> = {
  stopped: { outcome: 'aborted', text: `Aborted: the turn was stopped during this call. ${PARTLY}` },
  timeUp: { outcome: 'timedOut', text: `Timed out: the turn's time budget ran out during this call. ${PARTLY}` },
  drained: { outcome: 'failed', text: `Failed: the call was stopped because its worker shut down. ${PARTLY}` },
  lapsed: {
    outcome: 'failed',
    text: `Failed: the call was stopped because its worker lost touch with the store. ${PARTLY}`,
  },
};

export const NOT_STARTED: CallResult = {
  outcome: 'aborted',
  executed: false,
  text: 'The call was stopped before it started. It was not run.',
};

/** A claimed call. */
export interface Job {
  turn: Turn;
  key: CallKey;
  call: LedgerCall;
  /** Set when the call has waited, and is claimed again. */
  parking?: Parking;
  lease: HeldLease;
  signal: AbortSignal;
}

type Attempted = CallResult & Pick<ToolResult, 'blockedHosts' | 'agent'>;

/** Runs a handler once. It ends in an output, in `RespondToModel`, or lost. */
export async function attempt(
  tool: Pick<Tool, 'run'>,
  input: unknown,
  job: Job,
  sandbox: SandboxPolicy,
): Promise<Attempted | Lost> {
  const { turn, key, call, lease } = job;
  const signal = AbortSignal.any([job.signal, lease.lapsed]);
  const earlyEnd = () => earlyEnds[job.signal.aborted ? (job.signal.reason as Interruption) : 'lapsed'];
  // After a freeze the lease may be over, and the row fenced, before the timer that says so has fired.
  if (signal.aborted || monotonicMs() >= lease.expiresAt) return NOT_STARTED;

  const context: ToolContext = {
    turnId: turn.id,
    threadId: turn.threadId,
    callId: call.callId,
    idempotencyKey: [turn.threadUid, turn.ordinal, key.step, key.position].join(':'),
    openSessions: turn.sessions,
    signal,
    sandbox,
    lease,
    progress: (output) => lease.report(output),
  };
  let result: ToolResult | undefined;
  try {
    result = await unlessDeaf(tool.run(input, context), signal, lease.lengthMs);
  } catch (error) {
    if (error instanceof RespondToModel)
      return { outcome: 'failed', executed: true, text: `The call failed: ${error.message}` };
    return { lost: `its handler crashed (${describeError(error)})` };
  }
  if (!result) return { lost: 'its handler returned nothing' };
  if (result.outcome !== 'aborted') return { ...result, executed: result.outcome !== 'rejected' };
  const { outcome, text } = earlyEnd();
  return { ...result, outcome, executed: true, text: `${text}\n${result.text}` };
}

/** Gives up on a handler that is still running one lease after it was told to stop. */
function unlessDeaf<Result>(running: Promise<Result>, signal: AbortSignal, patienceMs: number): Promise<Result> {
  let timer: NodeJS.Timeout | undefined;
  let onAbort = () => {};
  const deaf = new Promise<never>((_, reject) => {
    onAbort = () => (timer = setTimeout(() => reject(new Error('it ignored the signal to stop')), patienceMs));
    signal.addEventListener('abort', onAbort);
  });
  return Promise.race([running, deaf]).finally(() => {
    clearTimeout(timer);
    signal.removeEventListener('abort', onAbort);
  });
}
