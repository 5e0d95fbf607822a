// What a turn would be billed on Temporal Cloud, by the server's own count of actions.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { startCluster, type Row } from '../contenders.ts';
import { atMost, figure, sum } from '../report.ts';
import { newRepository } from '../scratch.ts';
import { freePort } from '../shared/programs.ts';

/** By type, from the metric `action`. */
async function readActions(port: number): Promise<Map<string, number>> {
  const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  const counts = new Map<string, number>();
  for (const [, type = '', count] of text.matchAll(/^action\{action_type="(\w+)".*namespace="default".*\} (\d+)$/gm))
    counts.set(type, (counts.get(type) ?? 0) + Number(count));
  return counts;
}

export const actions: Row = async (model, isQuick) => {
  const { short, long } = isQuick ? { short: 2, long: 12 } : { short: 20, long: 140 };

  async function countActions(seconds: number) {
    const port = await freePort();
    const cluster = await startCluster(model, { serverArgs: ['--metrics-port', String(port)] });
    const { prompt, arrivals } = model.expectTurn((step) => (step === 1 ? `sleep ${seconds}` : undefined));
    const { id } = await cluster.run({ prompt, workspace: newRepository() });
    assert(arrivals[1]! - arrivals[0]! > seconds * 1000, 'The command must run to its end.');
    const connection = await Connection.connect({ address: cluster.address });
    await new Client({ connection }).workflow
      .getHandle(id)
      .result()
      .finally(() => connection.close());
    // The server gathers its metrics once a second.
    await sleep(2500);
    const counts = await readActions(port);
    const heartbeats = sum([...counts].map(([type, count]) => (/heartbeat/i.test(type) ? count : 0)));
    return { all: sum([...counts.values()]), heartbeats };
  }

  const [few, many] = await Promise.all([countActions(short), countActions(long)]);
  const aMinute = ((many.all - few.all) * 60) / (long - short);
  return [
    {
      measure: `Actions for a turn with one ${short} s command`,
      result: `${few.all}, of which ${few.heartbeats} are heartbeats`,
      ...atMost(14)(few.all),
    },
    { measure: 'Actions a minute of a longer command', result: figure(aMinute), target: '< 10', isMet: aMinute < 10 },
  ];
};
