export const record = {
  name: 'record',
  description: 'Records a note.\n\nIt keeps "quotes" and ünïcode.',
  inputSchema: {
    type: 'object',
    properties: {
      text: { type: 'string', minLength: 1, 'x-mcp-header': 'Text' },
      tags: { type: 'array', items: { $ref: '#/$defs/tag' } },
    },
    required: ['text'],
    additionalProperties: false,
    $defs: { tag: { anyOf: [{ const: 'urgent' }, { type: 'integer' }], description: 'A tag.' } },
  },
};

export const oddNames = ['notes.list', 'notes/list', `${'long'.repeat(20)}1`, `${'long'.repeat(20)}2`];

const plain = (name) => ({ name, description: name, inputSchema: { type: 'object' } });

export const listed = [record, ...['fail', 'hang', 'die', 'draw', 'env', ...oddNames].map(plain)];
