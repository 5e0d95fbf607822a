/* oxlint-disable no-control-regex -- control characters are this file's subject */
import { afterEach, expect, jest, test } from '@jest/globals';
import fc from 'fast-check';
import { plainText } from '../../../cli/view/escape.ts';
import { createView } from '../../../cli/view/index.ts';
import { begin, complete, delta, end, message, retry, show, sink, stamped } from './fixtures.ts';

afterEach(() => void jest.useRealTimers());

const UNSAFE = /(?![\t\n])[\p{Cc}\p{Cs}\p{Bidi_Control}\u2028\u2029]/u;
/** All that the view itself sends. The generated text holds none of these whole. */
const OWN_CODES = /\x1b\[(?:1|2|22|31|32|33|36|39)m|\x1b\[\?7[hl]|\r\x1b\[\d+A\x1b\[J/g;

const fragments = ['\x1b', '[', ']', '2J', '8m', '52;c;', 'P', '\\', '\x07', '\x9b', '\x9d', '\r', '\n', '\b', '\0'];
const hostile = fc.string({
  unit: fc.oneof(
    fc.constantFrom(...fragments, '\x7f', '\u202e', '\u2066', '\u2028', '\ud83d', '\x1b[8m', '\x1b]0;title\x07'),
    fc.string({ unit: 'binary', minLength: 1, maxLength: 1 }),
  ),
  maxLength: 16,
});

function turnOf(pieces) {
  const text = pieces.join('');
  const lost = { tool: text, summary: text, host: text, output: text };
  const error = { code: text, message: text, requestId: text, retryAt: text, kind: 'UsageLimitReached', lost };
  return [
    { type: 'TurnStarted', model: text, sandbox: text, workspace: { path: text } },
    ...pieces.map(delta),
    retry(1000, text),
    { type: 'Reasoning', text },
    { type: 'Warning', message: text },
    message(text),
    begin('a', text),
    ...pieces.map((piece) => ({ type: 'ToolOutputDelta', callId: 'a', text: piece })),
    end('a', 1, text),
    end('b', undefined, '', { tool: text, outcome: text, output: text }),
    { type: 'TurnDiff', diff: `diff --git "a/\\033[8m${text}" "b/\\033[8m${text}"\n` },
    complete({ error, changedFiles: [text] }),
    complete({ lastAgentMessage: `${text}.` }),
  ];
}

test.each([
  ['\x1b[1;31mred\x1b[0m', 'red'],
  ['\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x07', 'link'],
  ['\x1b]0;never ended\nnext', '\nnext'],
  ['a\r\nb\rc\td', 'a\nb\nc\td'],
  ['\u202egnp.exe', 'gnp.exe'],
  ['é 漢 👩‍💻 שלום', 'é 漢 👩‍💻 שלום'],
])('plainText(%j)', (text, plain) => {
  expect(plainText(text)).toBe(plain);
});

test('plain pieces add up to plain text', () => {
  fc.assert(
    fc.property(fc.array(hostile), (pieces) => {
      expect(pieces.map(plainText).join('')).not.toMatch(UNSAFE);
    }),
  );
});

test.each([true, false])('nothing unsafe gets out, in any field or across deltas (terminal: %s)', (isTTY) => {
  jest.useFakeTimers();
  fc.assert(
    fc.property(fc.array(hostile, { maxLength: 4 }), fc.integer({ min: 1, max: 90 }), (pieces, columns) => {
      const [stdout, stderr] = [sink(), sink({ isTTY, columns })];
      const view = createView({ json: false, stdout, stderr, env: {} });
      for (const body of turnOf(pieces)) {
        view.event(stamped(body));
        jest.advanceTimersByTime(100);
      }
      expect(stdout.text + (isTTY ? stderr.text.replace(OWN_CODES, '') : stderr.text)).not.toMatch(UNSAFE);
    }),
    { numRuns: 50 },
  );
});

test('JSON lines are safe and lose nothing', () => {
  fc.assert(
    fc.property(fc.array(hostile), (texts) => {
      const { stdout, stderr } = show(texts.map(message), { json: true });
      const lines = stdout.split('\n').slice(0, -1);
      expect(lines.map((line) => JSON.parse(line))).toEqual(texts.map((text) => stamped(message(text))));
      expect(stdout).not.toMatch(UNSAFE);
      expect(stderr).toBe('');
    }),
  );
});
