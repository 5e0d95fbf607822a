import fc from 'fast-check';
import { callTool, fault, partial, reply, say, think, withUsage } from '../../../testing/index.ts';
import { callFreeform } from '../../../testing/replies.ts';
import { model, useModel } from '../../testing/client.ts';
import { apis, bodyOf, bytesOf, gist, output, post, read, user } from './support.ts';

useModel();

const first = callTool('a', 'run', { cmd: 'é}' });
const second = callTool('b', 'run', { cmd: 'a longer one' });
const usage = { inputTokens: 100, cachedInputTokens: 60, cacheWriteTokens: 30, outputTokens: 20, reasoningTokens: 5 };

const words = fc.string({ unit: 'grapheme', maxLength: 20 }).map((text) => `w${text}`);
const replies = fc.tuple(words, words, fc.array(words, { maxLength: 2 })).map(([thought, said, commands]) => ({
  parts: [think(thought), say(said), ...commands.map((cmd, index) => callTool(`c${index}`, 'run', { cmd }))],
  expected: [
    `reasoning ${thought}`,
    `assistant ${said}`,
    ...commands.map((cmd, index) => `c${index} ${JSON.stringify({ cmd })}`),
  ],
  said,
}));

describe.each(apis)('%s', (api) => {
  const play = async (step) => read(api, await bytesOf(api, step));

  test('any split of the bytes gives the same items, text and usage', () =>
    fc.assert(
      fc.asyncProperty(replies, fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 1 }), async (given, sizes) => {
        const bytes = await bytesOf(api, withUsage(reply(...given.parts), usage));
        const chunks = [];
        for (let at = 0; at < bytes.length; at += chunks.at(-1).length) {
          chunks.push(bytes.subarray(at, at + sizes[chunks.length % sizes.length]));
        }
        const result = await read(api, ...chunks);
        expect(result).toEqual(await read(api, bytes));
        expect([gist(result.items), result.text, result.completion]).toEqual([
          given.expected,
          given.said,
          { cut: false, usage },
        ]);
      }),
      { numRuns: 25 },
    ));

  test('a truncation before the end of the terminal event is no answer, and leaves only whole items', () =>
    fc.assert(
      fc.asyncProperty(replies, fc.array(fc.nat(), { minLength: 5 }), async ({ parts, expected }, places) => {
        const bytes = await bytesOf(api, reply(...parts));
        const end = bytes.length - (api === 'chat' ? 'data: [DONE]\n\n'.length : 0);
        for (const length of [end - 1, ...places.map((place) => place % end)]) {
          const { items, completion } = await read(api, bytes.subarray(0, length));
          expect([completion, gist(items)]).toEqual([undefined, expected.slice(0, items.length)]);
        }
      }),
      { numRuns: 25 },
    ));

  test('a break keeps a whole call and drops a partial one', async () => {
    for (const parts of [[first], [first, partial(second)], [first, partial(say('And'))]]) {
      const { items, completion } = await play(fault.endEarly(...parts));
      expect([gist(items), completion]).toEqual([[`a ${first.text}`], undefined]);
    }
  });

  test('the output limit marks the response, and only the call that it cut', async () => {
    const { items, completion } = await play(fault.outputLimit(first, partial(second)));
    expect([completion.cut, items.map(({ cut }) => cut)]).toEqual([true, [undefined, true]]);
    const text = await play(fault.outputLimit(partial(say('Half'))));
    expect([text.completion.cut, gist(text.items)]).toEqual([true, ['assistant Half']]);
  });

  test('an error inside the stream is classified', async () => {
    const { items, kind } = await play(fault.inStream({ code: 'insufficient_quota' }, first));
    expect([items.length, kind]).toEqual([1, 'QuotaExceeded']);
  });

  test('a scripted freeform call arrives with its text', async () => {
    const { items } = await play(reply(callFreeform('a', 'run', 'raw')));
    expect(gist(items)).toEqual([api === 'responses' ? 'a raw' : 'a {"input":"raw"}']);
  });

  test('what was read goes back, with text that followed a call', async () => {
    const { items } = await play(reply(think('Hm.', 'sealed'), first, say('Wait.')));
    await (await post(api, bodyOf(api, [user('Hi.'), ...items, output('a')]))).text();
    expect(model.malformed).toEqual([]);
    expect(model.requests[1].items).toEqual(
      expect.arrayContaining([
        { type: 'reasoning', text: 'Hm.', opaque: 'sealed' },
        { type: 'message', role: 'assistant', text: 'Wait.' },
      ]),
    );
  });
});
