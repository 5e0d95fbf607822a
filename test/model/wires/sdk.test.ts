import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { callTool, fault, reply, say, think, withUsage } from '../../../testing/index.ts';
import { model, useModel } from '../../testing/client.ts';
import { bodyOf, bytesOf, gist, read } from './support.ts';

useModel();

test("our request bodies satisfy the SDKs' types", () => {
  const project = fileURLToPath(new URL('.', import.meta.url));
  const { status, stdout } = spawnSync('node_modules/.bin/tsc', ['--project', project], { encoding: 'utf8' });
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
});

const options = { apiKey: 'unused', maxRetries: 0 };
const openai = () => new OpenAI({ ...options, baseURL: model.url });

/** What each SDK makes of a stream: its items, and its input and output tokens. */
const sdks = {
  async responses(body) {
    const { output, usage } = await openai().responses.stream(body).finalResponse();
    const items = output.map(({ call_id, arguments: text, summary, content }) =>
      call_id ? `${call_id} ${text}` : summary ? `reasoning ${summary[0].text}` : `assistant ${content[0].text}`,
    );
    return [items, usage.input_tokens, usage.output_tokens];
  },
  async chat(body) {
    let thought = '';
    const stream = openai().chat.completions.stream(body);
    // The SDK does not gather this extension.
    stream.on('chunk', ({ choices }) => (thought += choices[0]?.delta.reasoning_content ?? ''));
    const { choices, usage } = await stream.finalChatCompletion();
    const { content, tool_calls } = choices[0].message;
    const calls = tool_calls.map((call) => `${call.id} ${call.function.arguments}`);
    return [[`reasoning ${thought}`, `assistant ${content}`, ...calls], usage.prompt_tokens, usage.completion_tokens];
  },
  async anthropic(body) {
    const client = new Anthropic({ ...options, baseURL: new URL(model.url).origin });
    const { content, usage } = await client.messages.stream(body).finalMessage();
    const items = content.map(({ id, input, thinking, text }) =>
      id ? `${id} ${JSON.stringify(input)}` : thinking ? `reasoning ${thinking}` : `assistant ${text}`,
    );
    return [
      items,
      usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
      usage.output_tokens,
    ];
  },
};

describe.each(['responses', 'chat', 'anthropic'])('the SDK for %s', (api) => {
  test('reads a stream as we do', async () => {
    const parts = [
      think('Let me think 🤔.'),
      say('Two "calls".\n'),
      callTool('a', 'run', { cmd: 'échô }' }),
      callTool('b', 'run', {}),
    ];
    const step = withUsage(reply(...parts), { inputTokens: 90, cachedInputTokens: 40, cacheWriteTokens: 7 });
    const { items, completion } = await read(api, await bytesOf(api, step));
    expect(items).toHaveLength(4);
    expect(await sdks[api](bodyOf(api))).toEqual([gist(items), 90, completion.usage.outputTokens]);
    expect(completion.usage.inputTokens).toBe(90);
  });

  test('reads a scripted HTTP error', async () => {
    model.script = fault.status(429, { message: 'Slow.' });
    await expect(sdks[api](bodyOf(api))).rejects.toMatchObject({
      status: 429,
      message: expect.stringContaining('Slow.'),
    });
  });
});
