import { afterEach, beforeEach } from '@jest/globals';
import { createParser } from 'eventsource-parser';
import { request } from 'undici';
import { ScriptedModel } from '../../testing/index.ts';

/** A fresh model for each test of the file that calls `useModel`. */
export let model;

export function useModel() {
  beforeEach(async () => {
    model = await ScriptedModel.start();
  });
  afterEach(() => model.close());
}

export function post(input = 'hi', options = {}) {
  return request(`${model.url}/responses`, { method: 'POST', body: JSON.stringify({ model: 'm', input }), ...options });
}

/** Reads a stream to its end, or to the error that broke it. */
export async function read(response, afterChunk = async () => {}) {
  const events = [];
  const parser = createParser({ onEvent: ({ data }) => events.push(JSON.parse(data)) });
  const decoder = new TextDecoder();
  try {
    for await (const chunk of response.body) {
      parser.feed(decoder.decode(chunk, { stream: true }));
      await afterChunk(events);
    }
    return { events, last: events.at(-1) };
  } catch (error) {
    return { events, last: events.at(-1), error };
  }
}

export async function play(step) {
  model.script = step;
  return read(await post());
}
