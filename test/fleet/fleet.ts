import { randomUUID } from 'node:crypto';
import { exec, reply, say } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';
import { LONG_COMMAND, until } from '../support/scratch.ts';

export const done = reply(say('Done.'));
export const longCall = reply(exec('c1', LONG_COMMAND));

/** Leaves one mark, and ends when the test writes the file `go`. */
export const gatedCall = reply(exec('c1', 'echo x >> marks; until [ -e go ]; do sleep 0.05; done; echo went-on'));

export const marked = (lab) => until('the mark', () => lab.lines('marks'));

/** A Lab with these `[worker]` settings, and no worker yet. */
export async function fleet(script, worker = {}) {
  const lab = await Lab.create(script);
  lab.configure({ worker });
  await lab.connect();
  return lab;
}

/** Resets a turn to its first workflow task, so that every activity is asked for again. */
export async function reset(lab, turn) {
  const { events } = await turn.workflow.fetchHistory();
  await lab.temporal.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: turn.id },
    workflowTaskFinishEventId: events.find((event) => event.workflowTaskCompletedEventAttributes).eventId,
    requestId: randomUUID(),
  });
}

export const hasScheduled = (lab, turn, activity) =>
  until(activity, async () => (await lab.activities(turn)).some(({ type }) => type === activity));
