import { jest } from '@jest/globals';
import { directDeliveries } from '../../client/direct-deliveries.ts';
import { afterTest } from '../support/scratch.ts';

test("polls start each pending delivery's workflow again, whichever turn is polled first", async () => {
  const clock = jest.spyOn(performance, 'now').mockReturnValue(0);
  afterTest(() => clock.mockRestore());
  const started = [];
  const deliveries = directDeliveries({
    reconciler: { ensureWorkflow: async (_type, workflowId) => started.push(workflowId) },
    turnOf: async (id) => ({ id, lifecycle: { status: 'completed' }, delivery: { dueDelivery: { at: 1 } } }),
  });
  for (const now of [5000, 11_000, 12_000]) {
    clock.mockReturnValue(now);
    for (const id of ['a', 'b']) await deliveries.status(id);
  }
  expect(started).toEqual(['a~deliver-1', 'b~deliver-1']);
});
