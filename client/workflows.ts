import type { Client } from '@temporalio/client';
import { parseDuration } from '../protocol/duration.ts';
import { turnRequestSchema, type Scheduling, type TurnRequest } from '../protocol/request.ts';
import { asCodeSpan, pawlCommand } from '../protocol/text.ts';
import type { TurnInput } from '../protocol/workflow.ts';
import { workflowState, type Admission, type Turn } from '../store/index.ts';

/** A larger request goes to the workflow by reference. */
const INLINE_REQUEST_CHARACTERS = 16 * 1024;

/** Starts the workflow of an admitted turn, unless it has one. */
export async function startWorkflow(
  client: Client,
  admitted: { turn: Turn; isNew: boolean },
  request: TurnRequest,
  scheduling: Scheduling,
) {
  const { turn, isNew } = admitted;
  const { priority: priorityKey, fairnessKey, fairnessWeight, startDelay } = scheduling;
  const isSmall = JSON.stringify(request).length <= INLINE_REQUEST_CHARACTERS;
  const input: TurnInput = isSmall ? request : { storedRequest: turn.fingerprint };
  try {
    await client.workflow.start('turn', {
      workflowId: turn.id,
      taskQueue: turn.taskQueue,
      args: [input],
      staticSummary: asCodeSpan(turn.title),
      memo: request.labels,
      priority: { priorityKey, fairnessKey, fairnessWeight },
      startDelay: parseDuration(startDelay ?? ''),
      // A turn that was terminated stays so, but an id that the store no longer knows is free.
      workflowIdReusePolicy: isNew ? 'ALLOW_DUPLICATE' : 'REJECT_DUPLICATE',
    });
  } catch (error) {
    if ((error as Error).name === 'WorkflowExecutionAlreadyStartedError') return;
    const advice = `Start it again with that id, or end it with: ${pawlCommand('abort', turn.id)}`;
    throw new Error(`Turn ${turn.id} is stored, but Temporal may not have started it. ${advice}`, { cause: error });
  }
}

/** The request of a turn that another Temporal client started, and that no worker has put in the store yet. */
export async function unopenedRequest(client: Client, id: string): Promise<Admission | undefined> {
  if ((await workflowState(client, id)) !== 'running') return undefined;
  const { history } = await client.workflowService.getWorkflowExecutionHistory({
    namespace: client.options.namespace,
    execution: { workflowId: id },
    maximumPageSize: 1,
  });
  const started = history?.events?.[0]?.workflowExecutionStartedEventAttributes;
  const payload = started?.input?.payloads?.[0];
  if (started?.workflowType?.name !== 'turn' || !payload) return undefined;
  const { data: request } = turnRequestSchema.safeParse(
    client.options.loadedDataConverter.payloadConverter.fromPayload(payload),
  );
  return request && { id, taskQueue: started.taskQueue?.name ?? '', request };
}
