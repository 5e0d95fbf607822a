// How many steps a second one worker takes, and which processes spend the CPU on them.
import assert from 'node:assert/strict';
import { startCluster, startFloor, type Row } from '../contenders.ts';
import type { Load } from '../floor/worker.ts';
import { appendingTurn, type Model } from '../model.ts';
import { newPostgresStore } from '../postgres.ts';
import { atLeast, compare, figure, interleave, median } from '../report.ts';
import { repositoryCopier } from '../scratch.ts';
import { barrier } from '../shared/async.ts';
import { cpuMsOf } from '../shared/proc.ts';

type Run = { steppingMs: number; wholeMs: number; cpuMs: Record<string, number> };

export const throughput: Row = async (model, isQuick) => {
  const { rounds, ...load } = isQuick ? { rounds: 1, turns: 20, steps: 5 } : { rounds: 3, turns: 200, steps: 10 };
  const { sqlite, postgres, floor } = await interleave(rounds, {
    sqlite: () => runTurns(model, load),
    postgres: async () => runTurns(model, load, await newPostgresStore()),
    floor: () => runFloor(load),
  });
  const steps = load.turns * load.steps;
  const rates = (runs: Run[], time: 'steppingMs' | 'wholeMs') => runs.map((run) => (steps * 1000) / run[time]);
  const net = (runs: Run[]) =>
    compare(rates(runs, 'steppingMs'), 'floor', rates(floor, 'steppingMs'), 'a second', atLeast(0.6));
  const cpu = (runs: Run[]) =>
    Object.keys(runs[0]!.cpuMs)
      .map((part) => `${part} ${figure(median(runs.map(({ cpuMs }) => cpuMs[part]!)) / steps)} ms`)
      .join(', ');
  return [
    { measure: `Steps a second with ${load.turns} turns at once, one worker, SQLite store`, ...net(sqlite) },
    { measure: 'The same, PostgreSQL store', ...net(postgres) },
    {
      measure: `On SQLite, with the start and end of these ${load.steps}-step turns`,
      ...compare(rates(sqlite, 'wholeMs'), 'floor', rates(floor, 'wholeMs'), 'a second'),
    },
    { measure: 'CPU time a step, on SQLite', result: cpu(sqlite), peer: `floor: ${cpu(floor)}` },
  ];
};

/** Gives a function that says how much CPU time each part has used since. */
function meterCpu({ serverPid, worker }: { serverPid: number; worker: { pid: number } }) {
  const read = () => {
    const { own, descendants } = cpuMsOf(worker.pid);
    const harness = cpuMsOf(process.pid).own;
    return {
      Temporal: cpuMsOf(serverPid).own,
      worker: own,
      'sandboxes and git': descendants,
      'client and model': harness,
    };
  };
  const before: Record<string, number> = read();
  return () => Object.fromEntries(Object.entries(read()).map(([part, ms]) => [part, ms - before[part]!]));
}

async function runFloor(load: Load): Promise<Run> {
  const floor = await startFloor(load.turns);
  const usedCpu = meterCpu(floor);
  const { turns, openedAt, wholeMs } = await floor.run(load);
  const { Temporal = NaN, worker = NaN } = usedCpu();
  await floor.stop();
  return {
    wholeMs,
    steppingMs: Math.max(...turns.flatMap(({ arrivals }) => arrivals)) - openedAt,
    cpuMs: { Temporal, worker },
  };
}

async function runTurns(model: Model, load: Load, store?: string): Promise<Run> {
  const cluster = await startCluster(model, { concurrency: load.turns, store });
  const newWorkspace = repositoryCopier();
  const [firstStep, lastStep] = [barrier(load.turns), barrier(load.turns)];
  const onRequest = (step: number) => {
    if (step > load.steps) void lastStep.arrive();
    return step === 1 && firstStep.arrive();
  };
  const turns = Array.from({ length: load.turns }, () => appendingTurn(model, newWorkspace(), load.steps, onRequest));
  const cpuMs = firstStep.opened.then(() => meterCpu(cluster)).then((usedCpu) => lastStep.opened.then(usedCpu));
  const startedAt = performance.now();
  const handles = await Promise.all(turns.map(cluster.run));
  const wholeMs = performance.now() - startedAt;
  for (const handle of handles) {
    for (const event of (await handle.record()).events)
      assert(event.type !== 'ToolCallEnd' || event.success, JSON.stringify(event));
  }
  await cluster.stop();
  for (const turn of turns) turn.finish();
  return { wholeMs, steppingMs: (await lastStep.opened) - (await firstStep.opened), cpuMs: await cpuMs };
}
