import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { expect, test } from '@jest/globals';
import { createView } from '../../../cli/view/index.ts';
import { turnError } from '../../../protocol/errors.ts';
import { begin, complete, delta, end, message, retry, show, sink, stamped, started } from './fixtures.ts';

const answered = [message('Fixed.'), complete({ lastAgentMessage: 'Fixed.' })];

test('writes a plain log on stderr and only the answer on stdout', () => {
  const usage = { inputTokens: 12_340, cachedInputTokens: 8000, outputTokens: 950 };
  const { stdout, stderr } = show([
    started,
    { type: 'Reasoning', text: '**Looking**\n\nRun the tests.' },
    delta('void'),
    retry(200),
    begin('a', 'npm test'),
    begin('b', 'ls'),
    end('b', 0, '1\n2\n3\n10%\r100%\r\n'),
    end('a', 1, '\x1b[31mnot ok\x1b[0m\n'),
    { type: 'Warning', message: 'Careful.' },
    message('Fixed.'),
    stamped(complete({ lastAgentMessage: 'Fixed.', usage }), 65_000),
  ]);
  expect(stdout).toBe('Fixed.\n');
  expect(stderr).toBe(`Turn fix-1
m1 · read-only · /repo

Looking
Run the tests.

↻ Reconnecting... 1/5 after 200ms  reset
› $ npm test
› $ ls
✓ $ ls  exit 0 · 1.2s
  ⋮ 2
  │ 3
  │ 100%
✗ $ npm test  failed · exit 1 · 1.2s
  │ not ok
! Careful.

Fixed.

✓ Done  1m 5s
  No files changed
  12.3k tokens in (8k cached), 950 out
`);
});

test('gives the reason of a call that never ran', () => {
  const refused = end('a', undefined, '', { outcome: 'rejected', executed: false, output: 'No such folder.' });
  expect(show([begin('a', 'ls'), refused]).stderr).toContain('$ ls  rejected · not run\n  │ No such folder.\n');
});

test('a failed turn has no answer, and shows its error once', () => {
  const error = turnError('Unauthorized', 'Bad key.');
  const { stdout, stderr } = show([{ type: 'Error', error }, complete({ lastAgentMessage: 'Nearly.', error })]);
  expect([stdout, stderr.match(/Bad key/g).length]).toEqual(['', 1]);
  expect(show([{ type: 'Error', error }]).stderr).toContain('Bad key.');
});

test('the answer is not repeated where both streams go to one file', () => {
  const [fd, otherFd] = [openSync(devNull, 'w'), openSync('package.json', 'r')];
  expect(show(answered, { stdout: sink({ fd }), stderr: sink({ fd }) }).stdout).toBe('');
  expect(show(answered, { stdout: sink({ fd }), stderr: sink({ fd: otherFd }) }).stdout).toBe('Fixed.\n');
  [fd, otherFd].forEach((open) => closeSync(open));
});

test('tolerates event types, fields, outcomes and codes that it does not know', () => {
  const { stderr } = show([
    { type: 'Novelty' },
    { ...started, workspace: { git: {} }, extra: 1 },
    end('unseen', 0, '', { outcome: 'postponed' }),
    complete({ error: { code: 'Novel', kind: 'Novel', message: 'New trouble.' } }),
  ]);
  expect(stderr).toMatch(/exec_command {2}postponed.*Failed: Novel.*pawl resume fix-1/s);
  expect(stderr).not.toMatch(/undefined|NaN/);
});

test.each([true, false])('a notice goes to stderr, made plain (json: %s)', (json) => {
  const [stdout, stderr] = [sink(), sink()];
  createView({ json, stdout, stderr, env: {} }).notice('Starting\x1b[2J...');
  expect([stdout.text, stderr.text]).toEqual(['', 'Starting...\n']);
});
