// scripts/test-package.sh compiles this against the installed package, and runs the result.
import assert from 'node:assert/strict';
import { UsageError, type ErrorCode, type TurnResult, type TurnWorkflow, type WorkerOptions } from 'pawl';
import { reply, say, startTestEnvironment } from 'pawl/testing';

function describe(result: TurnResult): string | null {
  if (result.status === 'failed') return result.error.code satisfies ErrorCode;
  return result.status === 'aborted' ? result.reason : result.lastAgentMessage;
}

const options = { concurrency: 2 } satisfies WorkerOptions;
const { client, workspace, close } = await startTestEnvironment({ ...options, script: reply(say('Done.')) });
try {
  const request = { prompt: 'Go.', workspace: { path: workspace } } satisfies Parameters<TurnWorkflow>[0];
  assert.equal(describe(await client.run(request)), 'Done.');
  // @ts-expect-error -- a new thread needs a workspace
  await assert.rejects(client.start({ prompt: 'Go.' }), UsageError);
} finally {
  await close();
}
