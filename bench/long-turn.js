// One turn of many steps with 8 KB of output each. Usage: node bench/long-turn.js [STEPS]
import { Client, Connection } from '@temporalio/client';
import { exec, reply, say, startTestEnvironment } from '../dist/testing/index.js';

const steps = Number(process.argv[2] ?? 2000);
const { client, model, workspace, env, close } = await startTestEnvironment({
  config: { providers: { scripted: { context_window: 100_000_000 } } },
});
let step = 0;
model.script = () => {
  // The model would otherwise keep every request, and each holds the whole conversation.
  model.requests.length = 0;
  return ++step > steps ? reply(say('Done.')) : reply(exec(`call_${step}`, `yes 'step ${step}' | head -c 8192`));
};

const started = performance.now();
const { status, turnId, error } = await client.run({ prompt: 'Count.', workspace: { path: workspace } });
const seconds = (performance.now() - started) / 1000;

const connection = await Connection.connect({ address: env.TEMPORAL_ADDRESS });
const temporal = new Client({ connection });
const sizes = [];
for await (const { runId } of temporal.workflow.list())
  sizes.push((await temporal.workflow.getHandle(turnId, runId).describe()).historySize);
const historyBytesAStep = Math.round(sizes.reduce((a, b) => a + b) / steps);
console.log({ status, error, steps, seconds: Math.round(seconds), runs: sizes.length, historyBytesAStep });
await connection.close();
await close();
