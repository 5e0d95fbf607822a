import fs from 'node:fs/promises';
import { runSetup } from '../../activities/run-setup.ts';

test.each([
  ['/dev/full', true],
  ['/dev/null/none', undefined],
])(
  "a setup that cannot write its mark to %s is the worker's fault only if the disk is full",
  async (file, isWorkersFault) => {
    const workspaces = { setupTargetOf: () => ({}), setups: { begin: () => fs.writeFile(file, 'x'), release() {} } };
    const { result } = await runSetup({ workspaces }, {}, {});
    expect([result.outcome, result.executed, result.isWorkersFault]).toEqual(['failed', false, isWorkersFault]);
  },
);
