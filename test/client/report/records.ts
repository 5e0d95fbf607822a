import { turnError } from '../../../protocol/errors.ts';
import { addUsage, noUsage } from '../../../protocol/events.ts';
import { begin, complete, end, message, stamped, START } from '../../cli/view/fixtures.ts';

export { complete, end, START };

const last = { ...noUsage, inputTokens: 8200, cachedInputTokens: 6100, outputTokens: 140 };
const workspace = { git: { url: 'https://git.example.com/acme/shop', ref: 'main' } };

export const response = (durationMs = 1000, usage = last) => ({
  type: 'TokenCount',
  last: usage,
  durationMs,
  contextWindow: 200_000,
});
export const call = (callId, cmd, fields = {}) => ({ ...begin(callId, cmd), input: { cmd }, ...fields });
export const retry = (delayMs, cause = 'The stream ended early.') => ({
  type: 'StreamError',
  attempt: 1,
  maxRetries: 5,
  transport: 'http',
  delayMs,
  error: { message: cause },
});
export const turnDiff = (diff, fields = {}) => ({ type: 'TurnDiff', diff, truncated: false, stale: false, ...fields });

export const asked = (callId, cmd, fields = {}) => ({
  type: 'ApprovalRequested',
  approvalId: 'a1',
  callId,
  tool: 'exec_command',
  input: { cmd },
  summary: cmd,
  reason: 'The sandbox denied it.',
  grant: { type: 'network', hosts: ['packages.example.com'] },
  reviewer: 'user',
  ...fields,
});

export const answered = (callId, fields = {}) => ({
  type: 'ApprovalResolved',
  approvalId: 'a1',
  callId,
  decision: 'approved',
  by: 'on-call',
  ...fields,
});

/** A record of these events. A number among them is that many milliseconds passing. */
export function recordOf(script, fields = {}, prompt = 'Fix the failing checkout test.') {
  const started = {
    type: 'TurnStarted',
    model: 'my-model',
    provider: 'gateway',
    sandbox: 'workspace-write',
    workspace,
  };
  const events = [];
  let ms = 0;
  for (const item of [started, ...script]) {
    if (typeof item === 'number') ms += item;
    else events.push(stamped({ ...item, seq: events.length + 1 }, ms));
  }
  const { type, error = null, at } = events.at(-1);
  const status = { TurnComplete: error ? 'failed' : 'completed', TurnAborted: 'aborted' }[type] ?? 'running';
  const usage = events.flatMap((event) => event.last ?? []).reduce(addUsage, noUsage);
  const turn = {
    turnId: 'fix-1',
    threadId: 'fix-1',
    title: prompt,
    status,
    error,
    host: 'build-7',
    waitingOn: null,
    since: at,
    createdAt: events[0].at,
    approvals: [],
    parentTurnId: null,
    step: 1,
    options: { model: 'my-model' },
    usage,
    workspace,
    labels: {},
    ...fields,
  };
  return { turn, prompt, events };
}

export const DIFF = `diff --git a/src/total.js b/src/total.js
index 1111111..2222222 100644
--- a/src/total.js
+++ b/src/total.js
@@ -1,3 +1,3 @@
 export function total(items) {
-  return sum(items.map((item) => item.price));
+  return sum(items.map((item) => item.price * item.count));
 }
`;

export const BINARY_DIFF = `diff --git a/blob.bin b/blob.bin
new file mode 100644
GIT binary patch
literal 3
KcmZQz{0{&D1poj5

literal 0
HcmV?d00001

`;

/** One of each kind of retry, an approval, a compaction and a sub-agent. */
const work = [
  [400, retry(2000), 5000, message('I will run the tests first.'), response(3000)],
  [call('c1', 'npm test'), 6000, end('c1', 1, 'Cannot find module "decimal.js"')],
  [2000, response(2000), call('c2', 'npm ci', { corrective: true }), 1000, asked('c2', 'npm ci'), 9000, answered('c2')],
  [{ type: 'EscalationAttempt', callId: 'c2', grant: asked().grant }, 5000, end('c2', 0, 'added 212 packages')],
  [3000, response(3000), { type: 'ContextCompacted', tokensBefore: 180_000, tokensAfter: 9000 }, 2000, response(2000)],
  [
    call('c3', 'Fix total()', { tool: 'spawn_agent' }),
    { type: 'AgentSpawned', callId: 'c3', agentTurnId: 'fix-1/agent-3-0' },
  ],
  [8000, end('c3', 0, '', { output: 'Fixed.', exitCode: undefined })],
].flat();

const changedFiles = ['src/total.js'];
const answer = 'The total ignored the quantity. It is fixed, and the tests pass.';

export const eventful = recordOf([
  ...work,
  2000,
  message(answer),
  response(2000),
  turnDiff(DIFF),
  complete({ lastAgentMessage: answer, changedFiles }),
]);

const lost = { callId: 'c4', tool: 'exec_command', summary: './migrate.sh', host: 'build-7', output: 'applied 2 of 5' };

export const fatalEnd = (fields = {}) =>
  complete({
    error: turnError('Fatal', 'Lost the call c4: its worker stopped answering.', { lost: { ...lost, ...fields } }),
    changedFiles,
  });

export const fatal = recordOf([
  ...work,
  2000,
  response(2000),
  call('c4', './migrate.sh'),
  7000,
  end('c4', undefined, 'applied 2 of 5', { outcome: 'lost' }),
  turnDiff(DIFF, { stale: true }),
  fatalEnd(),
]);

/** `text` in every place that a user, a model, a tool or a provider can write to. */
export const filledWith = (text) =>
  recordOf(
    [
      retry(200, text),
      { type: 'Reasoning', text },
      message(text),
      { type: 'UserMessage', text },
      response(),
      call('c1', text, { tool: text, input: { [text]: [text] } }),
      asked('c1', text, { tool: text, reason: text, grant: { type: 'network', hosts: [text] } }),
      answered('c1', { by: text, reason: text }),
      { type: 'PlanUpdated', plan: [{ step: text, status: 'pending' }] },
      end('c1', 1, text),
      { type: 'Warning', message: text },
      turnDiff(`diff --git a/${text} b/${text}\n@@ -0,0 +1 @@\n+${text}\n`),
      complete({
        changedFiles: [text],
        error: turnError('Fatal', text, {
          requestId: text,
          lost: { tool: text, summary: text, host: text, output: text },
        }),
      }),
    ],
    { host: text, labels: { [text]: text }, workspace: { path: text } },
    text,
  );

/** Every 500th step fails. */
export function longTurn(steps, output) {
  const step = (n) => [
    1000,
    response(),
    call(`c${n}`, `echo ${n}`),
    500,
    end(`c${n}`, n % 500 ? 0 : 1, `${output}\nend of ${n}`),
  ];
  return recordOf([...Array.from({ length: steps }, (_, index) => step(index + 1)).flat(), complete()]);
}
