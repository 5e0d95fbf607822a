import { proxyActivities } from '@temporalio/workflow';

type Activities = Record<'sample' | 'act', () => Promise<void>>;

const { sample, act } = proxyActivities<Activities>({ startToCloseTimeout: '10 minutes' });

export async function floor(steps: number): Promise<void> {
  for (let step = 0; step < steps; step++) {
    await sample();
    await act();
  }
  await sample();
}
