import type { CallOutcome } from '../protocol/calls.ts';
import { describeError } from '../protocol/errors.ts';
import type { TurnFiles } from '../protocol/hosts.ts';
import type { Sandbox } from '../sandbox/index.ts';
import { runCall, type Job, type Toolbox } from '../tools/index.ts';
import { isFailingDisk, type Workspaces } from '../workspace/index.ts';

interface SetupParts {
  toolbox: Toolbox;
  sandbox: Sandbox;
  workspaces: Workspaces;
}

/** Runs the claimed setup of an environment in a sandbox of its own, and leaves nothing of its rights behind. */
export async function runSetup(
  { toolbox, sandbox, workspaces }: SetupParts,
  turn: TurnFiles,
  job: Job,
): Promise<CallOutcome> {
  const { setups } = workspaces;
  const target = workspaces.setupTargetOf(turn);
  let outcome: CallOutcome | undefined;
  try {
    const policy = await setups.begin(target, job.sandbox);
    outcome = await runCall(toolbox, { ...job, sandbox: policy }).finally(() => sandbox.stop(policy.id));
    if (outcome.type !== 'ended' || outcome.result.outcome !== 'completed') {
      await setups.removeSecrets(turn, target.folder);
      return outcome;
    }
    const text = [outcome.result.text, ...(await setups.finish(target, job.signal))].join('\n');
    return { type: 'ended', result: { ...outcome.result, text } };
  } catch (error) {
    if (outcome?.type === 'lost') return outcome;
    // The files may still hold a secret, so no model may see them.
    const text = `pawl could not ${outcome ? 'clean up after' : 'start'} it: ${describeError(error)}`;
    const isWorkersFault = isFailingDisk(error) || undefined;
    return { type: 'ended', result: { outcome: 'failed', executed: outcome !== undefined, text, isWorkersFault } };
  } finally {
    setups.release(turn);
  }
}
