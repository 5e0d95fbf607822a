import assert from 'node:assert/strict';
import { startCluster } from '../contenders/cluster.js';
import { startFloor } from '../contenders/floor.js';
import { historyBytes } from '../lib/history-size.js';
import { atMost, figure } from '../lib/report.js';
import { newRepository } from '../lib/repository.js';
import { sum } from '../lib/stats.js';

export const sizes = { full: { steps: 300 }, quick: { steps: 15 } };

const OUTPUTS = { '8-byte': 8, '8 KB': 8192 };

async function pawlBytes(model, cluster, steps, outputBytes) {
  let requestBytes;
  const { prompt } = model.expectTurn((step, body) => {
    requestBytes = sum(body.map(({ length }) => length));
    return step > steps ? undefined : { cmd: `head -c ${outputBytes * 0.75} /dev/urandom | base64 -w 0` };
  });
  const handle = await cluster.run({ prompt, workspace: newRepository() });
  const { events } = await handle.record();
  const whole = events.filter(
    ({ type, success, output }) => type === 'ToolCallEnd' && success && output.length >= outputBytes,
  );
  assert.equal(whole.length, steps, 'Every command must succeed, with all of its output.');
  assert(requestBytes > steps * outputBytes, 'The model must get every output.');
  return historyBytes(cluster.address, handle.id);
}

export async function measure(model, { steps }) {
  const floor = await startFloor();
  const { turns } = await floor.run({ steps });
  const floorBytes = (await historyBytes(floor.address, turns[0].workflowId)) / steps;
  await floor.stop();

  const cluster = await startCluster(model);
  const lines = [];
  for (const [name, outputBytes] of Object.entries(OUTPUTS)) {
    const bytes = (await pawlBytes(model, cluster, steps, outputBytes)) / steps;
    lines.push({
      measure: `History a step, over ${steps} steps with ${name} outputs`,
      result: `${figure(bytes)} bytes`,
      peer: `floor: ${figure(floorBytes)} bytes`,
      ratio: bytes / floorBytes,
      ...atMost(bytes, 3000, 'bytes'),
    });
  }
  return lines;
}
