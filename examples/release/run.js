// Starts a turn that announces a release, and answers its approval requests from stdin.
import { userInfo } from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { connect } from 'pawl';

const client = await connect();
const terminal = createInterface(process.stdin);
const lines = terminal[Symbol.asyncIterator]();
try {
  const turn = await client.start({
    prompt: 'Read the recent commits, choose the next version, and announce it.',
    workspace: { path: path.resolve(process.argv[2] ?? '.') },
    sandbox: 'read-only',
    approval: 'on-request',
  });
  for await (const event of turn.events({ onStalled: console.error })) {
    if (event.type !== 'ApprovalRequested') continue;
    console.error({ tool: event.tool, input: event.input, reason: event.reason }, '\nType y, or why not:');
    const { value: answer = 'Nobody is there to answer.' } = await lines.next();
    const by = userInfo().username;
    await (answer === 'y'
      ? turn.approve(event.approvalId, { by })
      : turn.deny(event.approvalId, { by, reason: answer }));
  }
  const { status, error, lastAgentMessage } = await turn.result();
  console.log(error?.message ?? lastAgentMessage ?? status);
  if (status !== 'completed') process.exitCode = 1;
} finally {
  terminal.close();
  await client.close();
}
