import fc from 'fast-check';
import { commentOf, commitMessageOf, defused, markerOf, pullBodyOf, titleOf } from '../../forge/writing.ts';

const reportOf = (answer, more) => ({
  turnId: 'turn',
  task: 'Fix the failing build. Do not weaken a test.',
  answer,
  model: 'scripted',
  usage: { inputTokens: 1000, outputTokens: 200 },
  ...more,
});
const TASK = 'Fix the failing build';

test.each([
  ['Retry uploads after a 503\n\nThe client gave up at once.', 'Retry uploads after a 503'],
  ['Fixed the off-by-one in `parse`. All tests pass.', 'Fixed the off-by-one in `parse`'],
  ["Done! I've added a timeout to the client. Here is how:", 'Added a timeout to the client'],
  ['**Title:** Upgrade to Node 22.1', 'Upgrade to Node 22.1'],
  ['## Handle empty input in [cli.ts](/app/cli.ts:12)\n\nDetails.', 'Handle empty input in cli.ts'],
  ['WIP: Draft: Move the cache to disk', 'Move the cache to disk'],
  ['Fixed decoding of UTF-8 names.', 'Fixed decoding of UTF-8 names'],
  [
    'Replaced the hand-written parser of durations with one that also accepts fractions and weeks.',
    'Replaced the hand-written parser of durations with one that also...',
  ],
  ['Done.', TASK],
  ['Perfect! All 12 tests now pass.', TASK],
  ['## Summary of changes\n\n- One', TASK],
  ["Here's what I changed:\n- One", TASK],
  ['- Changed one thing here\n- And another', TASK],
  ['{"fixed": true, "files": 2, "tests": 3}', TASK],
  [null, TASK],
])('the title of %j', (answer, title) => expect(titleOf(reportOf(answer))).toBe(title));

test.each([
  'Mail ops@example.com about C# and the #channel, if a < b && b > c!',
  'Fixed the SHA-256 check, and implemented it for x86-64.',
  '/usr/bin/env is used now.\n- /api/users answers 404',
  '#!/bin/sh\nif [ ! -f x ]; then echo "$@" 2>&1; fi',
  '# Heading\n\n[The docs](https://example.com/a?b=1&c=2) say 日本語 👩‍💻.\n\tconst f = (x) => x != 1; // why',
])('%j is left alone', (text) => expect(defused(text)).toBe(text));

/** What the forges look for, written apart from the product's own patterns. */
const ACTED_ON = {
  mention: /(?<![a-z\d])@[.-]*\w/i,
  reference: /[#!]\d|\bGH-\d/i,
  closing:
    /\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolve[sd]?|implements?):?\s+(?:issues? )?(?:https:\S+\/issues\/\d|[A-Z]+-\d)/i,
  quickAction: /^\/(?:merge|close|assign)(?:\s|$)/m,
  skip: /\[(?:skip[ _-]ci|ci[ _-]skip|no ci|skip actions|actions skip)\]/i,
  trailer: /^(?:pawl-thread|co-authored-by|signed-off-by|skip-checks):/im,
  html: /<[a-z/!]|&(?:#|[a-z])\w+;|!\[/i,
};

const PIECES = [
  ['@', 'reviewer', '@acme/team', '#', '1', '#12', '!3', 'GH-4', 'Fixes ', 'closes: ', 'Resolves\n', 'issue ', 'ABC-7'],
  ['https://git.example.com/a/b/issues/1', '/merge', '/close', '/assign ', '/', '[skip ci]', '[ci_skip]', '[no ci]'],
  ['[', 'skip ci]', 'Pawl-Thread: x', 'Co-authored-by: x', 'skip-checks: true', '<img src=x>', '<', '<!-- ', '&#64;'],
  [
    '&commat;',
    '![x](y)',
    '[@](x)',
    '**',
    '`',
    '```',
    '> ',
    '# ',
    'Title: ',
    'Done! ',
    'I fixed it all ',
    '. ',
    ' ',
    ' ',
  ],
  ['\n', '\n', '\r', '\u2028', '\0', '\u202e', '\ud800', '\t'],
].flat();
const texts = fc.array(fc.constantFrom(...PIECES), { maxLength: 14, size: 'max' }).map((pieces) => pieces.join(''));

test('nothing that a forge acts on survives in a title, a body, a commit message or a comment', () => {
  const property = fc.property(texts, texts, (answer, task) => {
    const report = reportOf(answer, { task, check: { command: task, passed: true, isExact: true } });
    const title = titleOf(report);
    const all = [title, pullBodyOf(report, 'id'), commitMessageOf(report, []), commentOf('id', task, report)];
    const text = all.join('\n.\n').replaceAll(markerOf('id'), '');
    expect(
      Object.keys(ACTED_ON).filter((name) => all.some((one) => ACTED_ON[name].test(one.replace(markerOf('id'), '')))),
    ).toEqual([]);
    expect(text.isWellFormed()).toBe(true);
    expect(title).toMatch(/^[^\n]{1,120}$/);
  });
  fc.assert(property, { numRuns: 3000 });
});

test('printable text gains zero-width spaces, and changes in no other way', () => {
  const printable = texts.map((text) => text.replace(/[^\n\t -~]/g, ''));
  fc.assert(
    fc.property(printable, (text) => {
      expect(defused(text).replaceAll('\u200b', '')).toBe(text);
    }),
    { numRuns: 1000 },
  );
});

test('a huge answer is cut, and quickly', () => {
  for (const piece of ['fix ', '[', ' ', '-', 'a ', '@.', '\n'])
    expect(pullBodyOf(reportOf(`Fix ${piece.repeat(500_000)}x`), 'id').length).toBeLessThan(65_536);
}, 10_000);

test("the summary goes under the template's heading for it, and an open fence hides no fact", () => {
  const template = '## Type of changes\r\n- [ ] Bug\r\n\r\n## Description\r\n\r\n## Checklist';
  const body = pullBodyOf(reportOf('Use one cache here\n\nIt costs $& less.\n```'), 'id', template);
  expect(body).toMatch(/Bug\n\n## Description\n\n> It costs \$& less\.\n> ```\n+## Checklist\n\n---\n\n- \*\*Check/);
});

test('a commit message says its subject once, and ends with its trailers', () => {
  expect(commitMessageOf(reportOf('Use one cache here.'), ['A: b'])).toBe('Use one cache here\n\nA: b');
});
