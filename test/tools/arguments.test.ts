import fc from 'fast-check';
import { z } from 'zod';
import { normalizeArguments } from '../../tools/arguments.ts';
import { execCommand, writeStdin } from '../../tools/exec-command.ts';
import { REPLACE_TOOLS, schemaOf, specOf, traitsOf } from '../../tools/specs.ts';
import { updatePlan } from '../../tools/update-plan.ts';

const [read, edit] = REPLACE_TOOLS;
const exec = execCommand();
const server = {
  parameters: {
    type: 'object',
    properties: {
      id: { type: ['string', 'integer'] },
      count: { type: 'integer' },
      timeout: { type: 'number' },
      owner: { anyOf: [{ type: 'string' }, { type: 'null' }], default: null },
      page: { $ref: '#/$defs/page' },
      loop: { $ref: '#/$defs/loop' },
    },
    $defs: { page: { type: 'object', properties: { size: { type: 'number' } } }, loop: { $ref: '#/$defs/loop' } },
  },
};
const step = { step: '1', status: 'pending' };

test.each([
  [
    exec,
    { command: 'ls', timeout_ms: '5000', tty: 'False', cwd: 'a' },
    { cmd: 'ls', timeout_ms: 5000, tty: false, workdir: 'a' },
  ],
  [exec, { cmd: '7', timeout_ms: '0', workdir: null, yield_time_ms: 0 }, { cmd: '7', yield_time_ms: 0 }],
  [exec, { cmd: null, command: ['git', 'commit', '-m', "it's $x"] }, { cmd: String.raw`git commit -m 'it'\''s $x'` }],
  [exec, { command: ['bash', '-lc', 'a && b'] }, { cmd: 'a && b' }],
  [exec, { cmd: ['ls -l'] }, { cmd: 'ls -l' }],
  [read, { file_path: 'f', offset: ' 3 ' }, { path: 'f', offset: 3 }],
  [
    edit,
    { filePath: 'f', old_str: '1', newText: '[]', replaceAll: 'true' },
    { path: 'f', old_string: '1', new_string: '[]', replace_all: true },
  ],
  [updatePlan, { plan: JSON.stringify([step]) }, { plan: [step] }],
  [server, { page: '{"size":"2"}', count: null }, { page: { size: 2 } }],
])('what has one meaning is mended: %#', (tool, given, meant) => {
  expect(normalizeArguments(given, schemaOf(tool))).toEqual(meant);
});

test.each([
  [exec, { cmd: 'a', command: 'b', timeout: 30, timeout_ms: '5s' }],
  [exec, { cmd: ['a', '&&', 'b'] }],
  [edit, { file: 'a', file_path: 'b', new_string: null }],
  [server, { id: '7', count: '1.5', timeout: 0, owner: null, loop: '1' }],
  [server, { count: '12345678901234567890' }],
  [{ input: z.looseObject({ path: z.string().optional() }) }, { file: 'a' }],
])('what has several, or none, is left: %#', (tool, given) => {
  expect(normalizeArguments(given, schemaOf(tool))).toEqual(given);
});

test('normalising again changes nothing, so what is judged is what runs', () => {
  const keys = fc.constantFrom(
    ...'cmd command Command cwd workdir timeout_ms timeoutMs tty page count path file __proto__'.split(' '),
  );
  const values = fc.oneof(fc.jsonValue(), fc.json(), fc.array(fc.string()), fc.constantFrom(null, 0, '0', 'true'));
  fc.assert(
    fc.property(fc.dictionary(keys, values), fc.constantFrom(exec, read, server), (given, tool) => {
      const once = normalizeArguments(given, schemaOf(tool));
      expect(normalizeArguments(once, schemaOf(tool))).toEqual(once);
    }),
    { numRuns: 1000 },
  );
});

test('schemas are offered plain, and a null that a tool asks for still reaches it', () => {
  const input = z.object({ count: z.int(), owner: z.string().nullish(), parent: z.string().nullable() });
  const custom = specOf({ name: 'assign', parameters: z.toJSONSchema(input) });
  expect(custom.parameters.properties).toEqual({
    count: { type: 'integer' },
    owner: { type: 'string' },
    parent: z.toJSONSchema(input).properties.parent,
  });
  const call = { tool: 'assign', payload: 'function', arguments: '{"count":"1","owner":null}' };
  expect(traitsOf(call, [custom]).arguments).toBe('{"count":1,"owner":null}');
  expect(JSON.stringify([exec, writeStdin(), ...REPLACE_TOOLS].map(specOf))).not.toMatch(/"null"|anyOf|900719925/);
});

test('a tool that was not offered has its traits, and a patch under an alias runs alone', () => {
  const traits = (tool, input) =>
    traitsOf({ tool, payload: 'function', arguments: JSON.stringify(input) }, [specOf(exec)]);
  expect(traits('read_file', { file_path: 'f' })).toEqual({
    readOnly: true,
    overlaps: true,
    arguments: '{"path":"f"}',
  });
  expect(traits('write_file', {}).overlaps).toBe(false);
  expect(traits('exec_command', { command: ['apply_patch', '*** Begin Patch\n*** End Patch'] }).overlaps).toBe(false);
});
