import { isGrpcServiceError, type Client } from '@temporalio/client';

/** Where the OpenTelemetry interceptors of Temporal's SDKs put the caller's context. */
const HEADER = '_tracer-data';
const NOT_FOUND = 5;
const DEADLINE_MS = 5000;

/** The `traceparent` that a plain Temporal client started a workflow with. Its history has it, so no replay is affected. */
export async function traceparentOfWorkflow(client: Client, workflowId: string): Promise<string | undefined> {
  async function startOf(runId?: string) {
    const { history } = await client.withDeadline(Date.now() + DEADLINE_MS, () =>
      client.workflowService.getWorkflowExecutionHistory({
        namespace: client.options.namespace,
        execution: { workflowId, runId },
        maximumPageSize: 1,
      }),
    );
    return history?.events?.[0]?.workflowExecutionStartedEventAttributes;
  }

  try {
    const latest = await startOf();
    const first = latest?.continuedExecutionRunId ? await startOf(latest.firstExecutionRunId ?? undefined) : latest;
    const carrier = Buffer.from(first?.header?.fields?.[HEADER]?.data ?? []).toString();
    return /"traceparent":\s*"([^"]+)"/.exec(carrier)?.[1];
  } catch (error) {
    if (isGrpcServiceError(error) && Number(error.code) === NOT_FOUND) return undefined;
    throw error;
  }
}
