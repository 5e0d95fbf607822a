// Many queued jobs of mixed priority on one worker. Usage: node bench/build/queue.js [JOBS] [MAX_ACTIVE_TURNS]
import { setTimeout as sleep } from 'node:timers/promises';
import { reply, say, startTestEnvironment } from 'pawl/testing';

const [jobs = 500, concurrency = 4] = process.argv.slice(2).map(Number);
const { client, model, workspace, close } = await startTestEnvironment({ concurrency });

const order: number[] = [];
let active = 0;
let mostActive = 0;
let release = () => {};
const allQueued = new Promise<void>((resolve) => (release = resolve));
model.script = async (request) => {
  order.push(Number(/priority (\d)/.exec(request.text)?.[1]));
  mostActive = Math.max(mostActive, ++active);
  await allQueued;
  await sleep(20);
  active--;
  return reply(say('Done.'));
};

const turns = [];
for (let job = 0; job < jobs; job++) {
  const priority = 1 + ((job * 7) % 5);
  const prompt = `A job of priority ${priority}.`;
  turns.push(await client.start({ prompt, workspace: { path: workspace }, priority }));
}
await sleep(5000);
const started = performance.now();
release();
const results = await Promise.all(turns.map((turn) => turn.result()));

// The first few had started before the rest were queued.
const queued = order.slice(concurrency);
const sorted = queued.toSorted((a, b) => a - b);
console.log({
  completed: results.filter(({ status }) => status === 'completed').length,
  mostActive,
  outOfPlace: queued.filter((priority, index) => priority !== sorted[index]).length,
  seconds: Math.round((performance.now() - started) / 1000),
});
await close();
