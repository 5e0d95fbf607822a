import fc from 'fast-check';
import { parseRepositories, parseTasks } from '../../cli/batch-list.ts';
import { groupDiffs, groupFailures } from '../../client/report/batch-groups.ts';
import { itemsOf } from '../../protocol/batch.ts';

const URL = 'https://git.invalid/acme/shop';

function read(kind, text) {
  const { items, placeOf } = (kind === 'repos' ? parseRepositories : parseTasks)(text, 'list');
  return itemsOf({ prompt: 'Go.', workspace: kind === 'tasks' ? { path: '/w' } : undefined, [kind]: items }, placeOf);
}

test('a list means the same however it was saved', () => {
  const pick = fc.constantFrom;
  const row = fc.record({
    ref: pick(undefined, 'main', 'release/1.0', 'a,b'),
    before: pick('', ' ', '\t', '\uFEFF', '\n', '# note\n', ',\n'),
    quote: pick('', '"'),
    between: pick(' ', '\t', ',', ';', ', ', '\u00A0'),
    after: pick('', ' ', ',', ' # note'),
    end: pick('\n', '\r\n', '\r'),
  });
  fc.assert(
    fc.property(fc.array(row, { minLength: 1 }), (rows) => {
      const lines = rows.map(({ ref, before, quote, between, after, end }, index) => {
        const cells = [URL + index, ref].filter(Boolean).map((cell) => quote + cell + quote);
        return before + cells.join(between) + after + end;
      });
      const found = read('repos', lines.join('')).map(({ input }) => input.workspace.git);
      expect(found).toEqual(rows.map(({ ref }, index) => ({ url: URL + index, ref })));
    }),
  );
});

test.each([
  ['repos', `${URL}\n\n${URL}.git`, /line 3: it repeats list, line 1/],
  ['repos', `# ours\n${URL} main extra`, /line 2: a line must be a URL/],
  ['repos', 'acme/shop', /line 1: url/],
  ['repos', '# none\n', /no items/],
  ['repos', `${URL}\n`.repeat(10_001), /10001 items/],
  ['tasks', '{}\n{"prompt":', /line 2: each line must be one whole JSON object/],
  ['tasks', '{"promt":"x"}', /line 1: .*promt/],
  ['tasks', '[\n{}\n]', /line 1: .*not an array/],
  ['tasks', 'null', /line 1: /],
  ['tasks', '{"name":"a"}\r\n{"name":" a "}', /line 2: it repeats/],
])('a bad list of %s is refused (%#)', (kind, text, message) => {
  expect(() => read(kind, text)).toThrow(message);
});

const namesIn = (groups) => groups.map((items) => items.map(({ name }) => name));

test('failures are grouped by cause, largest first', () => {
  const messages = ['No space.', 'No ref "a/b c" in https://x/1. Hint', `No ref 'dev' in https://y/2.`, undefined];
  const items = messages.map((message, name) => ({ name, error: message ? { kind: 'k', message } : null }));
  expect(namesIn(groupFailures(items))).toEqual([[1, 2], [0]]);
});

test('only the diffs of items that succeeded are grouped', () => {
  const items = ['a', 'b', 'b', null, 'b'].map((diffId, name) => ({
    name,
    diffId,
    status: name < 4 ? 'completed' : 'failed',
  }));
  expect(namesIn(groupDiffs(items))).toEqual([[1, 2], [0]]);
});
