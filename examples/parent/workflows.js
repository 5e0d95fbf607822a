import { ApplicationFailure, executeChild, workflowInfo } from '@temporalio/workflow';

/** Makes a change, and then has the same thread review it without the right to write. */
export async function changeAndReview({ prompt, workspace, taskQueue }) {
  const change = await turn('change', taskQueue, { prompt, workspace });
  if (change.type === 'TurnAborted' || change.error) return { change };
  const request = { resume: change.turnId, prompt: 'Review your change, and list its risks.', sandbox: 'read-only' };
  return { change, review: await turn('review', taskQueue, request) };
}

/**
 * @param {string} name
 * @param {string} taskQueue
 * @param {import('pawl').TurnRequest} request
 * @returns {Promise<import('pawl').Envelope>}
 */
async function turn(name, taskQueue, request) {
  try {
    return await executeChild('turn', {
      workflowId: `${workflowInfo().workflowId}-${name}`,
      taskQueue,
      args: [request],
      // The default would terminate the turn with its parent. A cancel lets it stop in order.
      parentClosePolicy: 'REQUEST_CANCEL',
    });
  } catch (error) {
    // A failed turn fails its workflow, with the envelope as the details.
    const envelope = error.cause instanceof ApplicationFailure && error.cause.details?.[0];
    if (envelope) return envelope;
    throw error;
  }
}
