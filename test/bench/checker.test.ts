import fs from 'node:fs';
import { check } from '../../bench/chaos/checker/check.ts';

const call = { type: 'call', callId: 'c1', text: '{}' };
const output = { type: 'output', callId: 'c1', text: 'ok' };
const said = { type: 'message', role: 'assistant', text: 'End' };
const lastCall = [
  { ...call, callId: 'c2' },
  { ...output, callId: 'c2' },
];

function eventsOf(turnId, callId) {
  return [
    { type: 'ToolCallBegin', callId },
    { type: 'ToolCallEnd', callId, outcome: 'completed', executed: true, output: 'ok' },
    { type: 'TurnComplete', error: null },
  ].map((event, index) => ({ ...event, turnId, seq: index + 1 }));
}

/** A thread with a turn of one call, which was then resumed. */
function soundRun() {
  const events = [...eventsOf('first', 'c1'), ...eventsOf('last', 'c2')];
  return {
    run: { maxRetries: 1, refusedAsMalformed: [], survivors: [] },
    turns: [
      { id: 'first', thread: 't', survivors: [], endedAt: 30, envelope: events[2] },
      { id: 'last', thread: 't', survivors: [], endedAt: 60, envelope: events[5], isLast: true },
    ],
    faults: [],
    commits: [],
    marks: ['c1', 'c2'],
    events,
    requests: [
      { turnId: 'first', at: 10, items: [] },
      { turnId: 'first', at: 20, items: [call, said, output] },
      { turnId: 'last', at: 40, items: [call, said, output, said] },
      { turnId: 'last', at: 50, items: [call, said, output, said, said, ...lastCall] },
    ],
  };
}

/** The numbers of the properties that the changed run violates. */
function violatedAfter(change) {
  const evidence = soundRun();
  change(evidence);
  return Object.values(check(evidence)).flatMap((found, index) => (found.length ? index + 1 : []));
}

const retry = (run, times) => run.requests.unshift(...Array(times).fill(run.requests[0]));
const abort = (run, fields) => run.faults.push({ kind: 'abort', turnId: 'first', lastSeq: 3, ...fields });
const stray = { pid: 7, command: 'sleep 3600' };

test.each([
  ['nothing wrong', () => {}],
  ['a lost call with its mark', (run) => (run.events[1].outcome = 'lost')],
  ['a lost call without it', (run) => ((run.events[1].outcome = 'lost'), run.marks.shift())],
  ['a budget that is spent', (run) => retry(run, 1)],
  ['one more request in a drain', (run) => (retry(run, 2), run.faults.push({ kind: 'drain', at: 5, until: 15 }))],
  [
    'a new budget after a reset',
    (run) => (retry(run, 3), run.faults.push({ kind: 'reset', turnId: 'first', at: 5, until: 6, tookPlace: true })),
  ],
  ['a request that was on its way at an abort', (run) => abort(run, { acknowledgedAt: 15 })],
])('passes a run with %s', (_, change) => {
  expect(violatedAfter(change)).toEqual([]);
});

test.each([
  [1, 'a repeated mark', (run) => run.marks.push('c1')],
  [2, 'a completed call with no mark', (run) => run.marks.shift()],
  [2, 'a mark of a call that was not executed', (run) => Object.assign(run.events[1], { executed: false })],
  [2, 'a mark of no call', (run) => run.marks.push('c9')],
  [3, 'no envelope', (run) => run.events.splice(2, 1)],
  [3, 'two envelopes', (run) => run.events.push({ type: 'TurnAborted', turnId: 'first' })],
  [3, 'an event after the envelope', (run) => run.events.push({ type: 'Warning', turnId: 'first' })],
  [3, 'an envelope that changed', (run) => (run.turns[0].envelope = { type: 'TurnAborted' })],
  [3, 'an envelope that never reached the follower', (run) => (run.turns[0].envelope = undefined)],
  [3, 'a call that ends twice', (run) => run.events.splice(1, 0, run.events[1])],
  [3, 'a call that never ends', (run) => (run.events.splice(1, 1), run.marks.shift())],
  [3, 'a call that the history lost', (run) => (run.requests[3].items = lastCall)],
  [3, 'two versions of an output', (run) => (run.events[1].output = 'other')],
  [4, 'a request over the budget', (run) => retry(run, 2)],
  [4, 'a drain at another time', (run) => (retry(run, 2), run.faults.push({ kind: 'drain', at: 50, until: 55 }))],
  [4, 'a call sent with no output', (run) => run.requests[1].items.pop()],
  [4, 'a request that the model refused', (run) => run.run.refusedAsMalformed.push('a blank message')],
  [4, 'one request long after an abort', (run) => (abort(run, { acknowledgedAt: 15 }), (run.requests[1].at = 60_000))],
  [4, 'two requests after an abort', (run) => abort(run, { acknowledgedAt: 5 })],
  [4, 'two requests after the envelope', (run) => (run.turns[0].endedAt = 5)],
  [4, 'an output sent that came after an abort', (run) => abort(run, { acknowledgedAt: 15, lastSeq: 1 })],
  [4, 'an aborted call sent in its own turn', (run) => (run.events[1].outcome = 'aborted')],
  [5, 'a process after its turn', (run) => run.turns[0].survivors.push(stray)],
  [5, 'a process after the run', (run) => run.run.survivors.push(stray)],
  [5, 'a resume that failed', (run) => (run.events[5].error = { code: 'Fatal', message: 'Broken.' })],
  [5, 'a resume whose command failed', (run) => (run.events[4].outcome = 'failed')],
  [5, 'a thread that was not resumed', (run) => (run.turns[1].isLast = false)],
])('property %i fails on %s', (property, _, change) => {
  expect(violatedAfter(change)).toEqual([property]);
});

test('imports only Node and itself', () => {
  const folder = new URL('../../bench/chaos/checker/', import.meta.url);
  const imported = fs
    .readdirSync(folder)
    .flatMap((name) => [...fs.readFileSync(new URL(name, folder), 'utf8').matchAll(/(?:from |import[ (])'(.+?)'/g)])
    .map(([, specifier]) => specifier);
  expect(imported).toContain('./evidence.ts');
  expect(imported.filter((specifier) => !/^(node:|\.\/[\w-]+\.ts$)/.test(specifier))).toEqual([]);
});

function pushed(run) {
  run.run.push = true;
  for (const [index, { id, envelope }] of run.turns.entries()) {
    envelope.delivery = { branch: 'pawl/t', commit: `of-${id}` };
    run.commits.push({ id: `of-${id}`, branch: 'pawl/t', turnId: id, notes: run.marks.slice(0, index + 1) });
  }
  return run;
}

const warning = {
  type: 'Warning',
  turnId: 'last',
  message: 'It is behind: changes of the last 1 call(s) may be lost.',
};

test.each([
  ['one commit each', () => {}, []],
  ['lost work with a warning', (run) => (run.commits[1].notes.shift(), run.events.splice(3, 0, warning)), []],
  ['a second commit', (run) => run.commits.push({ ...run.commits[0], id: 'twin' }), [6]],
  ['a commit on another branch', (run) => (run.commits[0].branch = 'main'), [6]],
  ['a success that pushed nothing', (run) => delete run.turns[0].envelope.delivery, [6]],
  ["an earlier turn's work lost in silence", (run) => run.commits[1].notes.shift(), [6]],
])('of deliveries, %s', (_, change, violated) => {
  expect(violatedAfter((run) => change(pushed(run)))).toEqual(violated);
});
