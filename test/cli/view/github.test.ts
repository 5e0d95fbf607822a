import fc from 'fast-check';
import { Lexer } from 'marked';
import { stepSummary } from '../../../cli/view/github.ts';
import { createView } from '../../../cli/view/index.ts';
import { turnError } from '../../../protocol/errors.ts';
import { Shell } from '../../support/cli.ts';
import { commandsIn, HOSTILE } from '../../support/runner.ts';
import { begin, complete, end, message, show, sink, stamped, started } from './fixtures.ts';

const env = { GITHUB_ACTIONS: 'true' };
const textOf = (...pieces) => fc.string({ unit: fc.constantFrom(...pieces), size: 'medium' });
const commandLike = textOf('::', ':', '#', '##[', '[', ']', 'error', ' ', '\u00a0', '\n', '\r', '\x1b[0m', '\0', '%0A');

const turnOf = (text, error = null) => [
  started,
  begin('a', text),
  end('a', 1, text),
  { type: 'Warning', message: text },
  message(text),
  complete({ lastAgentMessage: text, changedFiles: [text], error }),
];

test('the steps are folded, the result is not, and stdout is only the answer', () => {
  const answer = 'Use std::vector.\n::before { top: 0 }';
  const { stdout, stderr } = show([started, message(answer), complete({ lastAgentMessage: answer })], { env });
  expect(stdout).toBe(`${answer}\n`);
  expect(stderr).toMatch(/^::group::Steps of turn fix-1\n[^]*std::vector[^]*\n::endgroup::\n✓ Done/);
});

test('no text becomes a workflow command, and JSON keeps its value', () => {
  const holds = (text) => {
    const passed = show(turnOf(text), { env });
    expect([commandsIn(passed.stdout), commandsIn(passed.stderr)]).toEqual([[], ['group', 'endgroup']]);
    const failed = show(turnOf(text, turnError('Fatal', text)), { env });
    expect(commandsIn(failed.stderr)).toEqual(['group', 'endgroup', 'error']);

    const json = show(turnOf(text), { env, json: true });
    expect(commandsIn(json.stdout + json.stderr)).toEqual([]);
    expect(JSON.parse(json.stdout.split('\n').at(-2)).lastAgentMessage).toBe(text);
    const structured = show([complete({ output: { text } })], { env });
    expect([commandsIn(structured.stdout), JSON.parse(structured.stdout)]).toEqual([[], { text }]);
  };
  fc.assert(fc.property(commandLike, holds), { seed: 6, numRuns: 150, examples: [[HOSTILE]] });
});

test.each([false, true])('notices are guarded, and leaving early ends the group (json: %s)', (json) => {
  const stderr = sink();
  const view = createView({ json, stdout: sink(), stderr, env });
  view.event(stamped(started));
  view.notice(HOSTILE);
  view.close();
  expect(stderr.text).toContain('\\::error::a');
  expect(commandsIn(stderr.text)).toEqual(json ? [] : ['group', 'endgroup']);
});

test('usage errors are guarded', async () => {
  const shell = await Shell.create();
  for (const flag of ['--sandbox', '--output-schema']) {
    const { stderr } = await shell.pawl(['run', flag, 'x\n::error::a ##[error]b', 'Go.'], env).exit(2);
    expect([stderr.includes('error::a'), commandsIn(stderr)]).toEqual([true, []]);
  }
});

test('in the summary, any text stays inside its code block', () => {
  const markdownLike = textOf('`', '```', '~~~', '\n', '\r', ' ', '<img src=x>', '</details>', '![a](b)', '# ', '\0');
  const holds = (piece) => {
    const text = `x${piece}`;
    const envelope = stamped(complete({ lastAgentMessage: text, error: turnError('Fatal', text) }));
    const blocks = Lexer.lex(stepSummary(envelope, { diff: { diff: text } })).filter(({ type }) => type !== 'space');
    expect(blocks.map(({ type }) => type)).toEqual(['heading', 'code', 'heading', 'code', 'html', 'code', 'html']);
  };
  fc.assert(fc.property(markdownLike, holds), { seed: 6, numRuns: 150, examples: [[`\n${'`'.repeat(300)}\n# a`]] });
});

test('a huge turn fits the summary, and a summary that cannot be written is only reported', () => {
  const text = '€'.repeat(500_000);
  const summary = stepSummary(stamped(complete({ lastAgentMessage: text })), { diff: { diff: text } });
  expect(Buffer.byteLength(summary)).toBeLessThan(2 ** 20);
  expect(summary).toContain('[The rest is cut.]');
  const { stderr } = show([complete()], { env: { ...env, GITHUB_STEP_SUMMARY: '/dev/null/summary' } });
  expect(stderr).toContain('Could not write the step summary');
});
