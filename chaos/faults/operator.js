import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { now, PATIENCE_MS, persistently, until } from '../time.js';

const WHILE_RUNNING = ['request', 'event:TurnStarted', 'event:ToolCallBegin', 'event:ToolCallBegin'];

/** Acts on the next turn to reach one of these moments. */
const onTurn = (moments, act) => async (fault, context) => {
  const { model, workload, random } = context;
  const moment = random.pick(moments);
  const [turnId] = await once(moment === 'request' ? model : workload, moment, {
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  await sleep(random.pick([0, 20, 200]));
  Object.assign(fault, { at: now(), turnId, moment });
  return act(fault, context);
};

/** False if the turn got to its own end first. */
async function endsAs(reason, { turnId }, { turns }) {
  const turn = turns.get(turnId);
  await until(`the end of ${turnId}`, () => turn.envelope ?? turn.trouble).catch(() => {});
  return turn.envelope?.reason === reason;
}

async function abort(fault, { cluster, workload }) {
  const handle = cluster.client.get(fault.turnId);
  await persistently(() => handle.abort());
  fault.acknowledgedAt = now();
  fault.lastSeq = (await persistently(() => handle.status())).lastSeq;
  return endsAs('interrupted', fault, workload);
}

async function terminate(fault, { cluster, workload }) {
  const workflow = cluster.temporal.client.workflow.getHandle(fault.turnId);
  await workflow.terminate().catch((error) => (fault.refusal = String(error)));
  return !fault.refusal && endsAs('terminated', fault, workload);
}

/** Back to any earlier workflow task, so that the activities after it are asked for again. */
async function reset(fault, { cluster, random }) {
  const { client } = cluster.temporal;
  try {
    const { events } = await client.workflow.getHandle(fault.turnId).fetchHistory();
    await client.workflowService.resetWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: fault.turnId },
      workflowTaskFinishEventId: random.pick(events.filter((each) => each.workflowTaskCompletedEventAttributes))
        .eventId,
      requestId: randomUUID(),
    });
  } catch (error) {
    fault.refusal = String(error);
  }
  return !fault.refusal;
}

export const operatorFaults = {
  abort: onTurn(WHILE_RUNNING, abort),
  terminate: onTurn(WHILE_RUNNING, terminate),
  reset: onTurn([...WHILE_RUNNING, 'event:TurnComplete'], reset),
};
