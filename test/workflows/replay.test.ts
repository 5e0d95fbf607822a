import { Worker } from '@temporalio/worker';
import { builtFile } from '../../sandbox/paths.ts';
import { recordedHistories } from '../support/histories.ts';
import '../support/lab.ts';

test('every recorded history replays on the current workflow and SDK', async () => {
  const histories = recordedHistories();
  const replays = Worker.runReplayHistories(
    { workflowBundle: { codePath: builtFile('workflow-bundle.js') } },
    histories,
  );
  const errors = {};
  for await (const { workflowId, error } of replays) errors[workflowId] = error?.message ?? null;
  expect(histories.length).toBeGreaterThan(5);
  expect(errors).toEqual(Object.fromEntries(histories.map(({ workflowId }) => [workflowId, null])));
});
