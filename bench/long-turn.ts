// One turn of many steps with 8 KB of output each. Usage: node bench/build/long-turn.js [STEPS]
import { exec, reply, say, startTestEnvironment } from 'pawl/testing';
import { sum } from './report.ts';
import { historySizes } from './shared/programs.ts';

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
const result = await client.run({ prompt: 'Count.', workspace: { path: workspace } });
const seconds = Math.round((performance.now() - started) / 1000);

const sizes = await historySizes(env.TEMPORAL_ADDRESS, result.turnId);
const error = result.status === 'failed' ? result.error : null;
const historyBytesAStep = Math.round(sum(sizes) / steps);
console.log({ status: result.status, error, steps, seconds, runs: sizes.length, historyBytesAStep });
await close();
