import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { errorCodes } from '../../protocol/errors.ts';
import { callTool, exec, fault, reply, say } from '../../testing/index.ts';
import { ensureSearchAttributes } from '../../workers/search-attributes.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const read = (file) => readFileSync(new URL(`../../${file}`, import.meta.url), 'utf8');

test('metrics tell the three kinds of retry apart, and the example alerts and the dashboard use only what is exported', async () => {
  const leave = () => reply(exec('c1', `touch ${lab.outside}/made`), callTool('c2', 'made_up', {}));
  const script = [
    fault.status(500),
    leave,
    reply(exec('c3', 'true')),
    reply(exec('c4', 'true')),
    done,
    fault.status(401),
  ];
  const lab = await Lab.start(script, { worker: { max_sandbox: 'danger-full-access' } });
  const turn = await lab.begin({ approval: 'on-failure' });
  const { approvalId } = await until('a request', () => turn.all('ApprovalRequested')[0]);
  const waiting = await lab.worker.metrics();
  expect(waiting).toContain('pawl_open_turns{waiting_on="approval"} 1');
  await lab.client.get(turn.id).approve(approvalId);
  const { usage } = (await turn.ended).last;
  await (await lab.run()).workflow.result().catch(() => {});

  expect(turn.all('ToolCallBegin').filter(({ corrective }) => corrective)).toMatchObject([{ callId: 'c3' }]);
  const text = await lab.worker.metrics();
  expect(text.split('\n')).toEqual(
    expect.arrayContaining([
      ...['transport_retry', 'escalation_attempt', 'corrective_call'].map(
        (kind) => `pawl_retries_total{kind="${kind}"} 1`,
      ),
      'pawl_turns_total{end="completed",code=""} 1',
      'pawl_turns_total{end="failed",code="Unauthorized"} 1',
      'pawl_tool_calls_total{tool="exec_command",outcome="completed"} 3',
      'pawl_tool_calls_total{tool="",outcome="rejected"} 1',
      'pawl_lost_calls_total 0',
      `pawl_tokens_total{model="scripted",type="output"} ${usage.outputTokens}`,
      'pawl_model_response_seconds_count{model="scripted"} 4',
    ]),
  );
  const { rules } = parse(read('deploy/prometheus/alerts.yaml')).groups[0];
  for (const name of rules.flatMap(({ expr }) => expr.match(/pawl_\w+/g)))
    expect(waiting + text).toContain(`\n${name}`);
  const charted = new Set(read('deploy/grafana/pawl.json').match(/pawl_\w+/g));
  const exported = Array.from(text.matchAll(/^# TYPE (\w+) (\w+)/gm), ([, name, type]) =>
    type === 'histogram' ? `${name}_bucket` : name,
  );
  expect(charted).toEqual(new Set(exported));
});

test('the runbook has every error code', () => {
  expect(errorCodes.filter((code) => !read('docs/operating/runbook.md').includes(`\`${code}\``))).toEqual([]);
});

test('Temporal shows what a turn waits on, and finds it by its attributes', async () => {
  const lab = await Lab.start([reply(exec('c1', 'echo `id` > made')), fault.status(401)]);
  const turn = await lab.begin({ approval: 'always', prompt: 'Fix the build.' });
  const found = (query) =>
    until(query, async () => (await lab.temporal.workflow.count(`PawlThread = '${turn.id}' AND ${query}`)).count);
  await found("PawlApprovalPending = true AND PawlStatus = 'running' AND PawlModel = 'scripted'");
  expect(await (await turn.workflow.describe()).staticSummary()).toBe('`Fix the build.`');
  const { currentDetails } = await turn.workflow.query('__temporal_workflow_metadata');
  expect(currentDetails).toMatch(
    /Fix the build.*Step 1 · waiting on \*\*approval\*\* · [1-9]\d* tokens.*`exec_command: echo 'id' > made`/s,
  );

  await lab.client.get(turn.id).deny(turn.all('ApprovalRequested')[0].approvalId);
  await found("PawlApprovalPending = false AND PawlStatus = 'failed' AND PawlErrorCode = 'Unauthorized'");
  const { events } = await turn.workflow.fetchHistory();
  const tasks = events.filter(
    (event) => event.activityTaskScheduledEventAttributes || event.timerStartedEventAttributes,
  );
  expect(tasks.filter(({ userMetadata }) => !userMetadata?.summary)).toEqual([]);
});

test('a worker that may not register search attributes warns, and does without', async () => {
  const refuse = () => Promise.reject(new Error('Request unauthorized.'));
  const warnings = [];
  const temporal = { options: { namespace: 'locked' }, workflow: { count: refuse } };
  const log = { warn: ({ error }) => warnings.push(error) };
  expect(await ensureSearchAttributes(temporal, { operatorService: { listSearchAttributes: refuse } }, log)).toBe(
    false,
  );
  expect(warnings).toEqual(['Request unauthorized.']);
});
