import { Client, Connection } from '@temporalio/client';

/** The bytes of history of a workflow by the server's count, over all the runs that it continued as. */
export async function historyBytes(address, workflowId) {
  const connection = await Connection.connect({ address });
  const { workflow } = new Client({ connection });
  let bytes = 0;
  let runId;
  do {
    const run = workflow.getHandle(workflowId, runId);
    await run.result();
    bytes += (await run.describe()).historySize;
    runId = (await run.fetchHistory()).events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;
  } while (runId);
  await connection.close();
  return bytes;
}
