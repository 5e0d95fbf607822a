import { expect, test } from '@jest/globals';
import { diffStats } from '../../../client/report/diff-stats.ts';
import { turnError } from '../../../protocol/errors.ts';
import { complete, show } from './fixtures.ts';

const diff = String.raw`diff --git a/a b.sql b/a b.sql
--- a/a b.sql
+++ b/a b.sql
@@ -1,2 +1,3 @@
--- a comment
+++ plus
+diff --git a/x b/x
 same
diff --git "a/caf\303\251\t.png" "b/caf\303\251\t.png"
GIT binary patch
diff --git a/old b/newer
rename from old
rename to newer
`;

const summaryOf = (changedFiles, flags = {}) =>
  show([{ type: 'TurnDiff', diff, ...flags }, complete({ changedFiles })]).stderr;

test('counts lines that look like headers, under odd names', () => {
  expect(Object.fromEntries(diffStats(diff))).toEqual({
    'a b.sql': { added: 2, removed: 1, binary: false },
    'café\t.png': { added: 0, removed: 0, binary: true },
    newer: { added: 0, removed: 0, binary: false },
  });
});

test('lists the changed files with their counts', () => {
  expect(summaryOf(['a b.sql', 'newer'])).toContain('2 files changed  +2 -1\n    a b.sql  +2 -1\n    newer\n');
});

test('cuts a long list', () => {
  const files = Array.from({ length: 25 }, (_, n) => `f${n}`);
  expect(summaryOf(files)).toMatch(/25 files changed.*f9\n +and 15 more/s);
});

test.each(['stale', 'truncated'])('says when the diff is %s', (flag) => {
  expect(summaryOf(['newer'], { [flag]: true })).toContain(flag);
  expect(summaryOf(['newer'])).not.toContain(flag);
});

test.each([
  ['Stream', {}, 'later'],
  ['UsageLimitReached', { retryAt: '2031-01-01T00:00:00Z' }, 'after 2031-01-01T00:00:00Z'],
  ['UsageLimitReached', {}, 'Fix the cause'],
  ['Fatal', {}, 'Look at the workspace'],
  ['SessionBudgetExceeded', {}, 'fresh budget'],
  ['ContextWindowExceeded', {}, 'larger context window'],
  ['CheckFailed', {}, 'try again'],
])('fits the next step to %s %j', (kind, details, advice) => {
  const { stderr } = show([complete({ error: turnError(kind, 'No.', details) })]);
  expect(stderr).toMatch(new RegExp(`${advice}.*\n  pawl resume fix-1\n$`));
});

test('an aborted turn can be resumed', () => {
  const { stderr } = show([complete({ type: 'TurnAborted', reason: 'interrupted' })]);
  expect(stderr).toMatch(/Aborted: interrupted.*pawl resume fix-1/s);
});

test('shows the command, host and output of a lost call', () => {
  const lost = { callId: 'a', tool: 'exec_command', summary: './migrate', host: 'build-7', output: 'step 1 of 3\n' };
  const { stderr } = show([complete({ error: turnError('Fatal', 'Lost.', { lost }) })]);
  expect(stderr).toMatch(/\.\/migrate.*build-7.*step 1 of 3/s);
});
