import { proxyActivities } from '@temporalio/workflow';

const { sample, act } = proxyActivities({ startToCloseTimeout: '10 minutes' });

export async function floor(steps) {
  for (let step = 0; step < steps; step++) {
    await sample();
    await act();
  }
  await sample();
}
