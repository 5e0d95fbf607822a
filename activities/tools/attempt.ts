import { describeError } from '../../protocol/errors.ts';
import type { CallResult } from '../../store/ledger.ts';
import type { Interruption } from '../oversight.ts';
import type { SandboxPolicy } from '../sandbox/policy.ts';
import type { HeldLease } from './lease.ts';
import { RespondToModel, type Tool, type ToolResult } from './tool.ts';

interface Conditions {
  signal: AbortSignal;
  lease: HeldLease;
  leaseMs: number;
  sandbox: SandboxPolicy;
}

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

/** Runs a handler once. It ends in an output, in `RespondToModel`, or lost. */
export async function attempt(
  { tool, input }: { tool: Tool; input: unknown },
  conditions: Conditions,
): Promise<CallResult | Lost> {
  const { lease, leaseMs, sandbox } = conditions;
  const signal = AbortSignal.any([conditions.signal, lease.lapsed]);
  const earlyEnd = () => earlyEnds[conditions.signal.aborted ? (conditions.signal.reason as Interruption) : 'lapsed'];
  if (signal.aborted)
    return { outcome: 'aborted', executed: false, text: 'The call was stopped before it started. It was not run.' };

  let result: ToolResult | undefined;
  try {
    const running = tool.run(input, { signal, sandbox, lease, progress: (output) => lease.report(output) });
    result = await unlessDeaf(running, signal, leaseMs);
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
