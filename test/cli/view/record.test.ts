import { recordLines } from '../../../cli/view/record.ts';
import { Screen } from '../../../cli/view/screen.ts';
import { tableLines } from '../../../cli/view/table.ts';
import {
  asked,
  BINARY_DIFF,
  call,
  complete,
  DIFF,
  eventful,
  fatal,
  fatalEnd,
  filledWith,
  recordOf,
  START,
  turnDiff,
} from '../../client/report/records.ts';
import { sink } from './fixtures.ts';

function drawn(lines, stream = sink()) {
  new Screen(stream, { NO_COLOR: '1' }).draw(lines);
  return stream.text;
}

const shown = (record) => drawn(recordLines(record));

test('a Fatal leads with the lost call, its host, its output, the changes and the command to resume', () => {
  const [lead] = shown(fatal).split('\nTurn ');
  expect(lead).toMatch(
    /^✗ Failed: Fatal[^]*migrate\.sh[^]*build-7[^]*applied 2 of 5[^]*src\/total\.js[^]*stale[^]*pawl resume fix-1/,
  );
});

test("a sub-agent's Fatal points to its parent", () => {
  const text = shown(recordOf([fatalEnd()], { parentTurnId: 'root' }));
  expect(text).toContain('pawl show root');
  expect(text).not.toContain('pawl resume');
});

test('the timeline names each retry, who approved, the compaction and the sub-agent, in order', () => {
  const text = shown(eventful);
  expect(text).toMatch(
    /Step 1\n.*Transport retry 1\/5[^]*Step 2[^]*Corrective call: \$ npm ci[^]*approved by on-call\n.*Escalation attempt[^]*Step 3[^]*Compacted[^]*pawl show fix-1\/agent-3-0[^]*\nDiff\n[^]*\+ {2}return/,
  );
  expect(text).not.toContain('pawl approve');
});

test('a running turn says what it waits on, with a command that is safe to paste', () => {
  const request = asked('c1', 'git push');
  const text = shown(
    recordOf([call('c1', 'git push'), request], { turnId: 'a b;c', waitingOn: 'approval', approvals: [request] }),
  );
  expect(text).toMatch(/^… Running[^]*on: approval[^]*pawl approve 'a b;c' a1[^]*\$ git push {2}waiting for approval/);
});

test('an open call is running once it is approved', () => {
  const approved = { type: 'ApprovalResolved', approvalId: 'a1', callId: 'c1', decision: 'approved', by: 'on-call' };
  expect(shown(recordOf([call('c1', 'git push'), asked('c1', 'git push'), approved]))).toContain('$ git push  running');
});

test('the content of a binary file is left out of the diff', () => {
  expect(shown(recordOf([turnDiff(BINARY_DIFF + DIFF), complete()]))).toContain(
    'GIT binary patch\n  diff --git a/src/total.js',
  );
});

test('no text can command the terminal', () => {
  const record = filledWith('seen\x1b[2J\x1b]0;title\x07\u202e');
  for (const text of [shown(record), drawn(tableLines([record.turn]))]) {
    expect(text).toContain('seen');
    expect(text).not.toMatch(/(?!\n)[\p{Cc}\p{Bidi_Control}]/u);
  }
});

test('the table lines up, and clips only the prompt', () => {
  const running = recordOf([], {
    turnId: 'nightly-2030-01-01',
    waitingOn: 'model',
    step: 12,
    usage: { costUsd: 1.5 },
    workspace: { git: { url: 'git@git.test:acme/web.git' } },
  }).turn;
  const lines = tableLines([running, fatal.turn], START + 3 * 86_400_000);
  expect(drawn(lines, sink({ isTTY: true, columns: 82 })).split('\n')).toEqual([
    'TURN                STATUS           AGE  STEPS  COST   WORKSPACE  PROMPT',
    'nightly-2030-01-01  running (model)  3d   12     $1.50  acme/web   Fix the failin…',
    'fix-1               failed (Fatal)   3d   1      -      acme/shop  Fix the failin…',
    '',
  ]);
});
