import { turnError } from '../../protocol/errors.ts';
import { inputOf } from '../../protocol/items.ts';
import type { SandboxPolicy } from '../../sandbox/index.ts';
import { rejected, settingsOf, type Ask, type CallResult, type Parking } from '../../store/index.ts';
import {
  afterAttempt,
  allowsUnsandboxed,
  applyRules,
  asksAfterDenial,
  beforeAttempt,
  withGrant,
  type Intent,
  type Tool,
} from '../../tools/index.ts';
import { agentResult } from '../agents/agents.ts';
import type { Runtime } from '../runtime.ts';
import { attempt, NOT_STARTED, type Job, type Lost } from './attempt.ts';
import { dutyTool } from './duties.ts';
import { findTool, validate, validateInput } from './validate.ts';

/** How a claim ends. */
export type Reached = CallResult | Lost | { ask: Ask } | { park: Parking };

type Cleared = Pick<Parking, 'input' | 'context' | 'approval' | 'agent'>;

/** The one path of every kind of tool: validate, PreToolUse, approval, attempt, escalation, PostToolUse. */
export async function advance(runtime: Runtime, job: Job): Promise<Reached> {
  if (job.call.duty) return runDuty(runtime, job);
  const tool = findTool(job.call, await runtime.toolbox.of(job.turn.id, job.signal));
  if ('outcome' in tool) return job.signal.aborted ? NOT_STARTED : tool;
  const cleared = job.parking ?? (await clear(runtime, job, tool));
  if ('outcome' in cleared || 'ask' in cleared) return cleared;

  const { input, context, agent } = cleared;
  const result = agent
    ? await agentResult(runtime, agent.turnId)
    : await attemptOrEscalate(runtime, job, tool, cleared);
  if (!('outcome' in result)) return result;
  const after =
    result.outcome === 'completed'
      ? await runtime.hooks.run(
          'PostToolUse',
          { ...hookCall(job, input), tool_response: { output: result.text, exit_code: result.exitCode } },
          job,
        )
      : {};
  if (after.block !== undefined) {
    const why = job.signal.aborted
      ? 'was stopped before it could pass the result'
      : `withheld its result as unacceptable: ${after.block}`;
    const text = `The call ran and its effects stand, but a hook ${why}`;
    return { outcome: 'blocked', executed: true, text, session: result.session };
  }
  const notes = [context, after.context].flatMap((note) => (note ? `Note from a hook: ${note}` : []));
  return { ...result, text: [result.text, ...notes].join('\n\n') };
}

/** All that comes before the first attempt. It happens once, however long the call then waits. */
async function clear(runtime: Runtime, job: Job, tool: Tool): Promise<Cleared | CallResult | { ask: Ask }> {
  const given = await validate(job.call, tool);
  if ('outcome' in given) return given;
  const hook = await runtime.hooks.run('PreToolUse', hookCall(job, given.input), job);
  if (job.signal.aborted) return NOT_STARTED;
  if (hook.block !== undefined)
    return { outcome: 'blocked', executed: false, text: `A hook blocked the call, and it was not run: ${hook.block}` };

  const input = hook.input ?? given.input;
  const valid = await validateInput(
    tool,
    input,
    hook.input ? 'a hook rewrote its arguments into invalid ones' : undefined,
  );
  if ('outcome' in valid) return valid;
  const intent = tool.intentOf?.(valid.input) ?? {};
  const { refusal, isAllowed } = await rulesFor(runtime, intent);
  const need = refusal
    ? { refusal }
    : beforeAttempt(rightsOf(runtime, job), { intent, readOnly: tool.readOnly, isAllowed, hookAsks: hook.ask });
  if (need && 'refusal' in need) return rejected(need.refusal);
  const context = [hook.input && `The call was rewritten to ${JSON.stringify(input).slice(0, 2000)}`, hook.context]
    .filter(Boolean)
    .join('\n');
  return need ? { ask: { ...need, input, context } } : { input, context };
}

async function attemptOrEscalate(
  runtime: Runtime,
  job: Job,
  tool: Tool,
  { input, context, approval }: Cleared,
): Promise<Reached> {
  const rights = rightsOf(runtime, job);
  const granted = approval?.grant;
  // The call may have moved to a worker with other limits and rules since it was approved.
  if (granted?.type === 'unsandboxed' && !allowsUnsandboxed(rights))
    return rejected('this worker runs nothing outside the sandbox.');
  const valid = await validateInput(tool, input);
  if ('outcome' in valid) return valid;
  const { refusal } = approval ? await rulesFor(runtime, tool.intentOf?.(valid.input) ?? {}) : {};
  if (refusal) return rejected(refusal);

  const result = await attempt(tool, valid.input, job, withGrant(await sandboxOf(runtime, job), granted));
  if ('lost' in result) return result;
  if (result.agent) return { park: { input, context, agent: result.agent } };
  const escalation = afterAttempt(rights, { tool, granted, result });
  return escalation ? { ask: { ...escalation, input, context, deniedOutput: result.text } } : result;
}

/** Hosts that were approved for the thread are open from the first attempt, so that nothing runs twice for them. */
async function sandboxOf({ store, workspaces }: Runtime, { turn }: Job): Promise<SandboxPolicy> {
  const policy = workspaces.policyOf(turn);
  if (!asksAfterDenial(settingsOf(turn))) return policy;
  const { parent } = turn;
  const root = parent ? await store.throughOutage(() => store.turn(parent.rootId)) : turn;
  const hosts = Object.values(root?.standingAnswers ?? {}).flatMap((answer) => answer.hosts ?? []);
  return withGrant(policy, { type: 'network', hosts });
}

/** pawl's own commands pass no hook and need no approval, but the `deny` rules hold for them too. */
async function runDuty(runtime: Runtime, job: Job): Promise<Reached> {
  const { cmd } = inputOf(job.call) as { cmd?: string };
  const { refusal } = await rulesFor(runtime, { command: cmd });
  if (!refusal) return attempt(dutyTool(runtime, job.turn, cmd), {}, job, runtime.workspaces.policyOf(job.turn));
  // No repair by the model can lift a rule.
  const { duty } = job.call;
  const message = `The ${duty} command was not run: ${refusal} Resume the turn with another --${duty}.`;
  return { ...rejected(refusal), fatal: turnError(duty === 'setup' ? 'SetupFailed' : 'CheckFailed', message) };
}

const rulesFor = ({ rules, config }: Runtime, intent: Intent) =>
  applyRules(rules, config.approval.deny.length > 0, intent);

const rightsOf = ({ host }: Runtime, { turn }: Job) => ({ settings: settingsOf(turn), limits: host.limits });

function hookCall({ turn, call }: Job, input: unknown) {
  const tool_input = input as Record<string, unknown>;
  return {
    session_id: turn.threadId,
    turn_id: turn.id,
    cwd: turn.place?.path ?? '',
    tool_name: call.tool,
    tool_input,
    tool_use_id: call.callId,
  };
}
