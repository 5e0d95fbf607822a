import fs from 'node:fs';
import { check } from '../../bench/chaos/checker/check.ts';

const call = { type: 'call', callId: 'c1', text: '{}' };
const output = { type: 'output', callId: 'c1', text: 'ok' };
const said = { type: 'message', role: 'assistant', text: 'End' };
const lastCall = [
  { ...call, callId: 'c2' },
  { ...output, callId: 'c2' },
];

const at = (ms) => new Date(ms).toISOString();

function eventsOf(turnId, callId, from, printed) {
  return [
    { type: 'ToolCallBegin', callId, tool: 'exec_command' },
    { type: 'ToolCallEnd', callId, tool: 'exec_command', outcome: 'completed', executed: true, output: printed },
    { type: 'TurnComplete', error: null },
  ].map((event, index) => ({ ...event, turnId, seq: index + 1, at: at(from + 5 * index) }));
}

const turn = (id, fields) => ({ id, plan: id, thread: 't', notes: [], denied: [], survivors: [], ...fields });
const stored = (turnId, status = 'completed') => ({ turnId, status, title: `Run the plan ${turnId}`, host: 'h1' });
const webhook = (id, event) => ({ id, event, isVerified: true, isAccepted: true });

/** A thread with a turn of one call, and then the turn that resumes it and prints that call's note. */
function soundRun() {
  const events = [...eventsOf('first', 'c1', 12, 'ok'), ...eventsOf('last', 'c2', 42, 'ok\nc1')];
  return {
    run: { maxRetries: 1, refusedAsMalformed: [], survivors: [] },
    threads: [{ id: 't', kind: 'clone' }],
    turns: [
      turn('first', { endedAt: 30, envelope: events[2], notes: ['c1'] }),
      turn('last', { endedAt: 60, envelope: events[5], isLast: true }),
    ],
    stored: [stored('first'), stored('last')],
    webhooks: [webhook('w1', events[2]), webhook('w2', events[5])],
    writes: [{ file: '/marks/first.marks', at: 15 }],
    watches: [],
    batches: [],
    faults: [],
    commits: [],
    pulls: [],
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
  [
    3,
    'an envelope that changed',
    (run) => (run.turns[0].envelope = run.webhooks[0].event = { ...run.events[2], seq: 9 }),
  ],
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
  [5, 'a resume that failed', (run) => (run.events[5].error = { code: 'SandboxError', message: 'Broken.' })],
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

/** Each row is a change to what `prepare` makes of the sound run, and the properties that must then fail. */
function table(title, prepare, rows) {
  test.each([['nothing wrong', () => {}, []], ...rows])(`${title}: %s`, (_, change, violated) => {
    expect(violatedAfter((run) => (prepare(run), change(run)))).toEqual(violated);
  });
}

const addToLast = (run, ...events) =>
  run.events.splice(3, 0, ...events.map((event) => ({ turnId: 'last', at: at(35), ...event })));
const sayFull = (run) => (run.events[1].output += '\nbash: line 1: echo: write error: No space left on device');
const warn = (run, calls, fields) =>
  addToLast(run, {
    type: 'Warning',
    message: `It is behind: changes of the last ${calls} call(s) may be lost.`,
    ...fields,
  });
const unmark = (run, mark) => run.marks.splice(run.marks.indexOf(mark), 1);
const fail = (run, index, error) => Object.assign(run.turns[index].envelope, { error });

function hooked(run) {
  run.events[1].tool = 'write_file';
  run.marks.push('c1:PreToolUse', 'c1:PostToolUse');
}

table('hooks', hooked, [
  ['one that ran twice', (run) => run.marks.push('c1:PreToolUse'), [1]],
  ['one that was skipped', (run) => unmark(run, 'c1:PostToolUse'), [2]],
  ['one for no call', (run) => run.marks.push('c9:PreToolUse'), [2]],
]);

function setUp(run) {
  const setup = { callId: 'pawl-setup-1', tool: 'setup' };
  const end = { type: 'ToolCallEnd', ...setup, outcome: 'completed', executed: true, output: '' };
  addToLast(run, { type: 'ToolCallBegin', ...setup }, end);
  run.marks.push('t-setup');
}

table('a setup', setUp, [
  ['that ran twice for one call', (run) => run.marks.push('t-setup'), [1]],
  ['that left no mark', (run) => run.marks.pop(), [2]],
  ['that wrote after its envelope', (run) => run.writes.push({ file: '/marks/t.marks', at: 53 }), [6]],
]);

function approved(run) {
  run.turns[0].kind = 'approval';
  run.events.unshift({ type: 'ApprovalResolved', turnId: 'first', callId: 'c1', decision: 'approved', at: at(11) });
}

table('approvals', approved, [
  ['a call that ran without one', (run) => run.events.shift(), [2]],
  ['a call that ran after its client denied it', (run) => run.turns[0].denied.push('c1'), [2]],
]);

table('writes', () => {}, [
  ['a mark after the envelope', (run) => (run.writes[0].at = 23), [6]],
  ['a file of the workspace after the envelope', (run) => run.writes.push({ file: '/t/first.log', at: 23 }), [6]],
  ["a patch's file after the envelope", (run) => run.writes.push({ file: '/t/first-0-0.note', at: 23 }), [6]],
]);

const loseNote = (run) => (run.events[4].output = 'ok');

function loseTwoNotes(run) {
  loseNote(run);
  run.turns[0].notes.push('c2');
}

table('work', () => {}, [
  ['that a full disk never took', (run) => (loseNote(run), sayFull(run)), []],
  ['lost with a warning', (run) => (loseNote(run), warn(run, 1)), []],
  ['lost in silence', loseNote, [7]],
  ['lost after the warning', (run) => (loseNote(run), warn(run, 1, { at: at(1) })), [7]],
  ['lost within what the warning counts', (run) => (loseTwoNotes(run), warn(run, 2, { at: at(50) })), []],
  ['lost beyond what the warning counts', (run) => (loseTwoNotes(run), warn(run, 1, { at: at(50) })), [7]],
  ['lost from a folder', (run) => (run.threads[0].notes = []), [7]],
  ['restored twice', (run) => (run.events[4].output += '\nc1'), [7]],
]);

function stranded(run) {
  run.threads[0].kind = 'folder';
  run.faults.push({ kind: 'delete-disk', hostId: 'h1' });
  fail(run, 1, { code: 'WorkspaceUnavailable' });
}

table('a folder whose host is gone', stranded, [
  ['where the disk was that of another host', (run) => (run.faults[0].hostId = 'h2'), [5]],
  ['where it is a clone, which can move', (run) => (run.threads[0].kind = 'clone'), [5]],
]);

table('the store', () => {}, [
  ['a turn that still runs', (run) => (run.stored[0].status = 'running'), [8]],
  ['a sub-agent that nobody heard of', (run) => run.stored.push(stored('first/agent-1-0', 'running')), [8]],
  ['a turn that it does not list', (run) => run.stored.pop(), [8]],
]);

const watched = (run) => run.watches.push({ thread: 't', ending: 'merged', status: 'merged', rounds: ['first'] });

table('a watch', watched, [
  ['that never ends', (run) => (run.watches[0].status = 'watching'), [8]],
  ['that stops for no reason', (run) => (run.watches[0].status = 'stopped'), [8]],
  ['with no round', (run) => run.watches[0].rounds.pop(), [8]],
  ['with two rounds for one cause', (run) => run.watches[0].rounds.push('last'), [8]],
]);

function delivered(run) {
  run.threads[0].kind = 'delivery';
  run.pulls.push({ thread: 't', number: 1, comments: ['Round 1'] });
  for (const { id, envelope } of run.turns) {
    envelope.delivery = { branch: 'pawl/t', commit: `of-${id}`, number: 1 };
    run.commits.push({ id: `of-${id}`, branch: 'pawl/t', turnId: id, notes: ['c1'] });
  }
}

table('deliveries', delivered, [
  ['lost work with a warning', (run) => (run.commits[1].notes.shift(), warn(run, 1)), []],
  ['a second commit', (run) => run.commits.push({ ...run.commits[0], id: 'twin' }), [9]],
  ['a commit on another branch', (run) => (run.commits[0].branch = 'main'), [9]],
  ['a success that pushed nothing', (run) => delete run.turns[0].envelope.delivery, [9]],
  ["an earlier turn's work lost in silence", (run) => run.commits[1].notes.shift(), [9]],
  ['a second pull request', (run) => run.pulls.push({ ...run.pulls[0], number: 2 }), [9]],
  ['no pull request', (run) => run.pulls.pop(), [9]],
  ['a comment twice', (run) => run.pulls[0].comments.push('Round 1'), [9]],
]);

function killed(run) {
  run.events[1].outcome = 'lost';
  run.faults.push({ kind: 'kill', hostId: 'h1', at: 14, until: 15, tookPlace: true });
  fail(run, 0, { code: 'Fatal', lost: { callId: 'c1', host: 'h1' } });
}

table('a Fatal', killed, [
  ['with no fault', (run) => run.faults.pop(), [10]],
  ['with a fault on another host', (run) => (run.faults[0].hostId = 'h2'), [10]],
  ['with a fault long afterwards', (run) => Object.assign(run.faults[0], { at: 1e6, until: 2e6 }), [10]],
  ['with no lost call', (run) => delete run.turns[0].envelope.error.lost, [10]],
]);

function batched(run) {
  const reported = [{ name: 'first', turnId: 'first', status: 'completed' }];
  run.batches.push({ id: 'b', names: ['first'], started: ['first'], reported });
}

table('a batch', batched, [
  ['with an item that ran twice', (run) => run.stored.push({ ...stored('first'), turnId: 'twin' }), [11]],
  ['with an item that never ran', (run) => run.batches[0].names.push('other'), [11]],
  ['with an item that was announced twice', (run) => run.batches[0].started.push('first'), [11]],
  ['with an item that is reported wrongly', (run) => (run.batches[0].reported[0].status = 'running'), [11]],
  ['that never ends', (run) => (run.batches[0].trouble = 'Timed out.'), [11]],
]);

table('webhooks', () => {}, [
  ['a repeat under the same id', (run) => run.webhooks.push(run.webhooks[0]), []],
  ['none from the earlier release', (run) => (run.webhooks.shift(), (run.turns[0].isEarly = true)), []],
  ['an envelope that never came', (run) => run.webhooks.pop(), [12]],
  ['one that was refused and never sent again', (run) => (run.webhooks[0].isAccepted = false), [12]],
  ['a repeat under another id', (run) => run.webhooks.push({ ...run.webhooks[0], id: 'w9' }), [12]],
  ['two events under one id', (run) => (run.webhooks[1].id = 'w1'), [12]],
  ['a wrong signature', (run) => (run.webhooks[0].isVerified = false), [12]],
  ['another envelope', (run) => (run.webhooks[0].event = { ...run.events[2], type: 'TurnAborted' }), [12]],
]);
