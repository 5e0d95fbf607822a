// What much work costs one worker: bytes of history and memory.
import assert from 'node:assert/strict';
import { rm } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ResumeOptions, TurnHandle } from 'pawl';
import { startCluster, startFloor, type Cluster, type Row } from '../contenders.ts';
import { appendingTurn, type ExpectedTurn, type Model, type Script } from '../model.ts';
import { atMost, compare, figure, median, spread, sum } from '../report.ts';
import { newRepository, repositoryCopier } from '../scratch.ts';
import { inPool, until } from '../shared/async.ts';
import { residentMegabytes } from '../shared/proc.ts';
import { historySizes } from '../shared/programs.ts';

const AT_ONCE = 16;

export const history: Row = async (model, isQuick) => {
  const steps = isQuick ? 15 : 300;
  const floor = await startFloor();
  const { turns } = await floor.run({ turns: 1, steps });
  const floorBytes = sum(await historySizes(floor.address, turns[0]!.workflowId)) / steps;
  await floor.stop();

  const cluster = await startCluster(model);
  const lines = [];
  for (const [name, outputBytes] of Object.entries({ '8-byte': 8, '8 KB': 8192 })) {
    const turnId = await runPrintingTurn(model, cluster, steps, outputBytes);
    const bytes = sum(await historySizes(cluster.address, turnId)) / steps;
    lines.push({
      measure: `History a step, over ${steps} steps with ${name} outputs`,
      result: `${figure(bytes)} bytes`,
      peer: `floor: ${figure(floorBytes)} bytes`,
      ratio: bytes / floorBytes,
      ...atMost(3000, 'bytes')(bytes),
    });
  }
  return lines;
};

async function runPrintingTurn(model: Model, cluster: Cluster, steps: number, outputBytes: number): Promise<string> {
  let requestBytes = 0;
  const { prompt } = model.expectTurn((step, body) => {
    requestBytes = sum(body.map(({ length }) => length));
    return step > steps ? undefined : `head -c ${outputBytes * 0.75} /dev/urandom | base64 -w 0`;
  });
  const handle = await cluster.run({ prompt, workspace: newRepository() });
  const { events } = await handle.record();
  const whole = events.filter((end) => end.type === 'ToolCallEnd' && end.success && end.output.length >= outputBytes);
  assert.equal(whole.length, steps, 'Every command must succeed, with all of its output.');
  assert(requestBytes > steps * outputBytes, 'The model must get every output.');
  return handle.id;
}

interface Wait {
  on: string;
  script: Script;
  options?: ResumeOptions;
  isWaiting: (turn: ExpectedTurn, handle: TurnHandle) => boolean | Promise<boolean>;
}

const WAITS: Wait[] = [
  { on: 'the model', script: () => new Promise(() => {}), isWaiting: (turn) => turn.arrivals.length > 0 },
  {
    on: 'an approval',
    script: () => 'echo approved >> marks',
    options: { approval: 'always' },
    isWaiting: async (_turn, handle) => (await handle.status()).approvals.length === 1,
  },
];

export const memory: Row = async (model, isQuick) => {
  const { turns, seconds } = isQuick ? { turns: 30, seconds: 2 } : { turns: 1000, seconds: 20 };
  const lines = [];
  for (const wait of WAITS) {
    const { samples, repeats } = await sampleWhileWaiting(model, wait, turns, seconds);
    const { target, isMet } = atMost(600, 'MB')(Math.max(...samples));
    lines.push({
      measure: `A worker's memory with ${figure(turns)} turns waiting on ${wait.on}`,
      result: spread(samples, 'MB') + (repeats ? `, but ${repeats} turns had to ask the model again` : ''),
      target,
      isMet: isMet && !repeats,
    });
  }
  return lines;
};

async function sampleWhileWaiting(model: Model, { script, options, isWaiting }: Wait, turns: number, seconds: number) {
  const cluster = await startCluster(model, { concurrency: turns });
  const newWorkspace = repositoryCopier();
  const waiting = await inPool(turns, AT_ONCE, async () => {
    const turn = model.expectTurn(script);
    const handle = await cluster.start({ prompt: turn.prompt, workspace: newWorkspace() }, options);
    await until('a turn to wait', () => isWaiting(turn, handle), { everyMs: 100, limitMs: 300_000 });
    return { turn, handle };
  });

  const samples = [];
  while (samples.length < seconds) {
    await sleep(1000);
    samples.push(residentMegabytes(cluster.worker.pid));
  }
  assert(Math.min(...samples) > 0, cluster.worker.describeExit());
  for (const { turn, handle } of waiting) {
    assert.equal((await handle.status()).status, 'running');
    assert(await isWaiting(turn, handle), 'Every turn must still be waiting.');
  }
  await cluster.stop();
  return { samples, repeats: waiting.filter(({ turn }) => turn.arrivals.length > 1).length };
}

export const level: Row = async (model, isQuick) => {
  const { turns, sampleEvery } = isQuick ? { turns: 50, sampleEvery: 2 } : { turns: 10_000, sampleEvery: 50 };
  const cluster = await startCluster(model, { concurrency: AT_ONCE });
  const newWorkspace = repositoryCopier();
  const samples: number[] = [];
  let finished = 0;

  async function runOne() {
    const turn = appendingTurn(model, newWorkspace(), 1);
    await cluster.run(turn);
    turn.finish();
    if (++finished % sampleEvery === 0) samples.push(residentMegabytes(cluster.worker.pid));
    if (finished % 1000 === 0) console.error(`level: ${figure(samples.at(-1)!)} MB after ${figure(finished)} turns`);
    await rm(turn.workspace, { recursive: true });
  }
  await cluster.worker.whileAlive(inPool(turns, AT_ONCE, runOne));
  assert.equal(finished, turns);

  const fifth = (nth: number) => samples.slice(((nth - 1) * samples.length) / 5, (nth * samples.length) / 5);
  const medians = [1, 2, 3, 4, 5].map((nth) => figure(median(fifth(nth))));
  // Not against the first, in which heaps and bounded caches are still filling.
  const growth = compare(fifth(5), 'second fifth', fifth(2), 'MB', atMost(1.1));
  return [
    { measure: `A worker's memory in the last fifth of ${figure(turns)} finished turns`, ...growth },
    { measure: 'The same, in each fifth', result: `${medians.join(', ')} MB` },
  ];
};
