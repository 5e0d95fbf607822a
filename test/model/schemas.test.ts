import fc from 'fast-check';
import { withPlainSchemas } from '../../model/schemas.ts';
import { call } from './wires/support.ts';

const plain = (parameters, items = []) =>
  withPlainSchemas({ tools: [{ name: 'run', parameters }], items, omits: ['complex schemas'] });

test('unions and references at the root become one object', () => {
  const text = { type: 'string' };
  const $defs = { byId: { properties: { kind: { const: 'id' }, id: text }, required: ['kind', 'id'] } };
  const byName = { properties: { kind: { const: 'name' }, name: text }, required: ['kind', 'name'] };
  const allOf = [{ properties: { team: text }, required: ['team'] }];
  expect(plain({ $defs, allOf, oneOf: [{ $ref: '#/$defs/byId' }, byName] }).prompt.tools[0].parameters).toEqual({
    $defs,
    type: 'object',
    properties: { team: text, kind: { anyOf: [{ const: 'id' }, { const: 'name' }] }, id: text, name: text },
    required: ['team', 'kind'],
    description: 'Give kind and id, or kind and name.',
  });
  expect(plain({ anyOf: [{ $ref: '#/anyOf/0' }, { $ref: '#' }] }).prompt.tools[0].parameters.type).toBe('object');
});

test('any property name is made acceptable, and a call gets its own names back', () => {
  const property = fc.property(fc.uniqueArray(fc.string({ maxLength: 80 }), { minLength: 1 }), (names) => {
    const fields = (value) => Object.fromEntries(names.map((name) => [name, value]));
    const original = call('c1', { arguments: JSON.stringify(fields([fields(1)])) });
    const { prompt, restore } = plain({ properties: fields({ items: { properties: fields({}) } }) }, [original]);
    const shown = Object.keys(prompt.tools[0].parameters.properties);
    expect(shown.filter((name) => /^[\w.-]{1,64}$/.test(name))).toHaveLength(names.length);
    expect(Object.keys(JSON.parse(prompt.items[0].arguments))).toEqual(shown);
    expect(restore(prompt.items[0])).toEqual(original);
  });
  fc.assert(property);
});
