import { once } from 'node:events';
import { request } from 'node:http';
import { median } from './stats.js';

const SENDS = 21;

/** The milliseconds that a bare client needs to serialise this request, post it to the model and read the answer. */
export async function timeToSend(model, bodyChunks, oldPrompt) {
  const { prompt } = model.expectTurn((step) => (step < SENDS ? { cmd: 'true' } : undefined));
  const body = JSON.parse(Buffer.concat(bodyChunks).toString().replace(oldPrompt, prompt));
  const times = [];
  while (times.length < SENDS) {
    const started = performance.now();
    const [response] = await once(
      request(`${model.url}/responses`, { method: 'POST' }).end(JSON.stringify(body)),
      'response',
    );
    await once(response.resume(), 'end');
    times.push(performance.now() - started);
  }
  return median(times);
}
