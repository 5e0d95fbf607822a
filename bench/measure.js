// Runs the rows and prints the table. main.js starts it, inside the namespaces.
import assert from 'node:assert/strict';
import { networkInterfaces } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { startModel } from './lib/model.js';
import { parseOptions } from './lib/options.js';
import { describeMachine, formatLine, HEADER } from './lib/report.js';
import { cleanUp } from './lib/scratch.js';

assert(process.env.BENCH_SCRATCH, 'Start this with: npm run bench');
assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'The benchmarks run only where there is no network.');

const { rows, isQuick } = parseOptions();
const limitMinutes = isQuick ? 5 : 90;
const inTime = (promise) =>
  Promise.race([
    promise,
    sleep(limitMinutes * 60_000).then(() => assert.fail(`It took over ${limitMinutes} minutes.`)),
  ]);

const machine = describeMachine();
const model = await startModel();
const lines = [];
let hasFailed = false;
for (const name of rows) {
  const started = performance.now();
  const { sizes, measure } = await import(`./rows/${name}.js`);
  try {
    const measured = (await inTime(measure(model, isQuick ? sizes.quick : sizes.full))).map(formatLine);
    lines.push(...measured);
    console.error(`${name} took ${Math.round((performance.now() - started) / 1000)} s\n${measured.join('\n')}`);
  } catch (error) {
    hasFailed = true;
    lines.push(formatLine({ measure: name, result: 'failed to measure' }));
    console.error(`${name} failed:`, error);
  }
  await cleanUp();
}
console.log(['', HEADER, ...lines, '', machine].join('\n'));
if (isQuick) console.log('These are the --quick sizes, which are too small to judge a target by.');
process.exit(hasFailed ? 1 : 0);
