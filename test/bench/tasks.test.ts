import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:http';
import os from 'node:os';
import path from 'node:path';
import { json } from 'node:stream/consumers';
import { cleanUp, newFolder } from '../../bench/scratch.ts';
import { proveCheck, readTasks } from '../../bench/tasks/catalog.ts';
import { startMeter } from '../../bench/tasks/meter.ts';

process.env.BENCH_SCRATCH = os.tmpdir();
afterEach(cleanUp);

test('each of the 20 checks fails before its reference solution and passes after it', () => {
  const tasks = readTasks();
  expect(tasks).toHaveLength(20);
  tasks.forEach(proveCheck);
  expect(() => proveCheck({ ...tasks[0], solution: {} })).toThrow('fails on the reference solution');
  expect(() => proveCheck({ ...tasks[0], files: tasks[0].solution })).toThrow('passes before');
});

test('the meter counts both APIs, fails an edit that changed nothing, and limits the steps', async () => {
  const echo = createServer((request, response) => {
    void json(request).then((reply) => response.writeHead(200, { 'content-type': 'text/plain' }).end(reply));
  });
  await once(echo.listen(0, '127.0.0.1'), 'listening');
  const meter = await startMeter(`http://127.0.0.1:${echo.address().port}`, 4);
  const ask = async (reply) => (await fetch(meter.url, { method: 'POST', body: JSON.stringify(reply) })).status;
  const chat = (command) =>
    JSON.stringify({
      choices: [{ message: { tool_calls: [{ function: { name: 'bash', arguments: JSON.stringify({ command }) } }] } }],
      usage: { prompt_tokens: 10, completion_tokens: 1 },
    });
  const stream = (...events) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('');
  const edit = stream(
    { type: 'response.output_item.done', item: { type: 'function_call', name: 'edit_file', arguments: '{}' } },
    { type: 'response.completed', response: { usage: { input_tokens: 100, output_tokens: 5 } } },
  );
  const broken = stream({ error: { message: 'Failed to parse input at pos 22' } });
  const workspace = newFolder('pawl-meter');
  const statuses = [];

  const counts = await meter.measure(workspace, async () => {
    statuses.push(await ask(chat('echo 1 > a')));
    fs.writeFileSync(path.join(workspace, 'a'), '1');
    for (const reply of [edit, broken, chat('cat a 2>&1 > /dev/null'), chat('ls')]) statuses.push(await ask(reply));
  });
  meter.close();
  echo.close().closeAllConnections();

  expect(statuses).toEqual([200, 200, 200, 200, 400]);
  expect(counts).toEqual({
    steps: 4,
    broken: 1,
    refused: 0,
    calls: 3,
    edits: 2,
    failedEdits: 1,
    input: 120,
    output: 7,
  });
});
