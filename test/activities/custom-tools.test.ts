import { once } from 'node:events';
import { z } from 'zod';
import { defineTool, RespondToModel } from '../../index.ts';
import { callTool, reply, say } from '../../testing/index.ts';
import { loadToolsFile } from '../../workers/tools-file.ts';
import { Lab } from '../support/lab.ts';
import { KEY, Scratch, until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const input = z.object({ text: z.string().default('none').describe('Any text.') });
const tool = (name, run, more) => defineTool({ name, description: `The ${name} tool.`, input, run, ...more });
const throwing = (error) => () => Promise.reject(error);

test('a tool is offered with its schema, and its results and failures go to the model', async () => {
  const keys = [];
  const customTools = [
    tool('echo', (given, { idempotencyKey }) => (keys.push(idempotencyKey), given)),
    tool('refuse', throwing(new RespondToModel(`no such ticket for ${KEY}`))),
    tool('peek', throwing(new Error('boom')), { readOnly: true }),
    tool('flood', () => 'x'.repeat(1e6)),
  ];
  const calls = [...customTools.map(({ name }) => callTool(name, name, {})), callTool('bad', 'echo', { text: 1 })];
  const lab = await Lab.start([reply(...calls), reply(callTool('again', 'echo', {})), done], { customTools });
  const turn = await lab.run();
  expect(lab.requests[0].body.tools.find(({ name }) => name === 'echo')).toMatchObject({
    description: 'The echo tool.',
    parameters: { type: 'object', properties: { text: { type: 'string', description: 'Any text.' } } },
  });
  expect(calls.map(({ callId }) => turn.end(callId).outcome).join()).toBe('completed,failed,failed,completed,rejected');
  expect(lab.requests[1].outputOf('echo')).toBe('{"text":"none"}');
  expect(lab.requests[1].outputOf('refuse')).toContain('no such ticket for [redacted]');
  expect(lab.requests[1].outputOf('flood').length).toBeLessThan(41_000);
  expect([keys.length, new Set(keys).size, turn.last.error]).toEqual([2, 2, null]);
});

test.each([
  ['throws', throwing(new Error('boom')), 'boom'],
  ['returns nothing', () => {}, 'returned nothing'],
])('a tool that %s is Fatal, and is not run again', async (_, run, cause) => {
  let runs = 0;
  const customTools = [tool('act', () => (runs++, run()))];
  const lab = await Lab.start([reply(callTool('c1', 'act', {}), callTool('c2', 'act', {})), done], { customTools });
  const turn = await lab.run();
  expect(turn.last.error).toMatchObject({ code: 'Fatal', message: expect.stringContaining(cause) });
  expect([turn.end('c1').outcome, turn.end('c2').executed, runs, lab.requests.length]).toEqual(['lost', false, 1, 1]);
});

test('an abort fires the signal, and waits for the tool', async () => {
  const steps = [];
  async function run(_, { signal }) {
    steps.push('started');
    await once(signal, 'abort');
    steps.push('cleaned up');
    signal.throwIfAborted();
  }
  const lab = await Lab.start([reply(callTool('c1', 'wait', {}))], { customTools: [tool('wait', run)] });
  const turn = await lab.begin();
  await until('the tool', () => steps.length);
  await turn.workflow.signal('abort');
  expect((await turn.ended).end('c1')).toMatchObject({ outcome: 'aborted', executed: true });
  expect([turn.last.type, steps]).toEqual(['TurnAborted', ['started', 'cleaned up']]);
});

test.each([[['same', 'same']], [['exec_command']], [['mcp__notes__add']]])('%j collides at start', async (names) => {
  const customTools = names.map((name) => tool(name, () => ''));
  await expect(Lab.start([], { customTools })).rejects.toThrow(new RegExp(`ToolCollision.*${names[0]}`));
});

test.each([
  [{ name: 'two words' }, 'name must match'],
  [{ input: z.string() }, 'zod object'],
  [{ input: { type: 'object' } }, 'zod object'],
  [{ run: undefined }, 'run function'],
  [{ readOnly: 'false' }, 'readOnly'],
])('a bad definition is refused: %#', (fields, message) => {
  expect(() => tool('act', () => '', fields)).toThrow(message);
});

test('a tools file gives each tool once, and one with nothing in it is refused', async () => {
  const scratch = await Scratch.create();
  const source = 'export const one = { run() {} }; export default [one, { run() {} }]; export const hooks = {};';
  expect(await loadToolsFile(scratch.write('tools.mjs', source))).toMatchObject({ tools: [{}, {}], hooks: {} });
  await expect(loadToolsFile(scratch.write('empty.mjs', 'export default 1;'))).rejects.toThrow('exports no tool');
  await expect(loadToolsFile(scratch.file('missing.mjs'))).rejects.toThrow('--tools');
});

test('no NUL reaches the model, from a command, a tool or a hook, and outputs keep their bounds', async () => {
  const calls = [
    callTool('command', 'exec_command', { cmd: String.raw`printf 'a\0b'` }),
    callTool('flood', 'exec_command', { cmd: 'head -c 300 /dev/zero', max_output_tokens: 75 }),
    callTool('tool', 'zero', {}),
  ];
  const hookFunctions = { PostToolUse: [{ matcher: 'zero', run: () => ({ decision: 'block', reason: 'e\0f' }) }] };
  const customTools = [tool('zero', () => ''), tool('raw', () => 'c\0d')];
  const lab = await Lab.start([reply(...calls, callTool('raw', 'raw', {})), done], { customTools, hookFunctions });
  await lab.run();
  const outputs = ['command', 'raw', 'tool', 'flood'].map((id) => lab.requests[1].outputOf(id));
  expect(outputs.join()).toMatch(/a␀b,c␀d,.*e␀f,.*\n␀{50}\n.*200 bytes of output dropped/s);
});
