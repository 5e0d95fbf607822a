import { traitsOfModel } from '../../../model/catalog.ts';
import { classify, TransportFailure } from '../../../model/errors.ts';
import { framesOf } from '../../../model/http.ts';
import { wires } from '../../../model/wires/index.ts';
import { model } from '../../testing/client.ts';

export const apis = Object.keys(wires);
export const image = { mediaType: 'image/png', data: 'iVBORw0KGgoAAAANSUhEUg==' };
export const user = (text, fields = {}) => ({ type: 'user', text, ...fields });
export const call = (callId, fields = {}) => ({
  type: 'call',
  callId,
  tool: 'run',
  payload: 'function',
  arguments: '{}',
  ...fields,
});
export const output = (callId, fields = {}) => ({
  type: 'output',
  callId,
  payload: 'function',
  text: 'ok',
  success: true,
  ...fields,
});

const tools = [{ name: 'run', description: 'Runs.', parameters: { type: 'object' }, overlaps: false }];

/** A request's body, as it is sent. */
export const bodyOf = (api, items = [user('Hi.')], fields = {}) =>
  JSON.parse(
    JSON.stringify(
      wires[api].body({
        model: 'm',
        instructions: 'Help.',
        tools,
        cacheKey: 'k',
        items,
        traits: traitsOfModel({}, fields.model ?? 'm'),
        ...fields,
      }),
    ),
  );

export const post = (api, body = bodyOf(api)) =>
  fetch(model.url + wires[api].path, { method: 'POST', body: JSON.stringify(body) });

/** The bytes in which the scripted model spells a reply. */
export async function bytesOf(api, reply) {
  model.script = reply;
  return Buffer.from(await (await post(api)).arrayBuffer());
}

export const sse = (...events) =>
  Buffer.from(events.map((event) => `data: ${typeof event === 'string' ? event : JSON.stringify(event)}\n\n`).join(''));

/** Reads up to the terminal event. With neither a completion nor a kind of error, the stream ended early. */
export async function read(api, ...chunks) {
  const reader = wires[api].reader('here');
  let text = '';
  let kind;
  try {
    for await (const frame of framesOf(chunks)) {
      text += reader.read(frame) ?? '';
      if (reader.completion) break;
    }
  } catch (error) {
    if (!(error instanceof TransportFailure)) throw error;
    kind = classify(error.error, { url: '' }).kind;
  }
  return { items: reader.items, completion: reader.completion, text, kind };
}

/** Items in a form that is the same on every wire. */
export const gist = (items) =>
  items.map((item) =>
    item.type === 'call' ? `${item.cut ? 'cut ' : ''}${item.callId} ${item.arguments}` : `${item.type} ${item.text}`,
  );
