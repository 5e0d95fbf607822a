// The one path of every kind of tool: validate, PreToolUse, approval, attempt, escalation, PostToolUse.

import {
  rejected,
  type CallOutcome,
  type CallResult,
  type RecordedCall,
  type StopReason,
  type SuspendedCall,
} from '../protocol/calls.ts';
import { RespondToModel } from '../protocol/custom-tools.ts';
import { describeError, turnError } from '../protocol/errors.ts';
import { inputOf } from '../protocol/items.ts';
import { oneLine } from '../protocol/text.ts';
import { describeIssues } from '../protocol/validation.ts';
import { monotonicMs, startFolderOf, type Lease } from '../sandbox/index.ts';
import {
  afterAttempt,
  allowsUnsandboxed,
  asksAfterDenial,
  beforeAttempt,
  withGrant,
  type Rights,
} from './approval-policy.ts';
import { normalizeArguments } from './arguments.ts';
import type { HookedTool } from './hooks.ts';
import { schemaOf } from './specs.ts';
import type { Tool, ToolContext, ToolResult } from './tool.ts';
import type { Toolbox } from './toolbox.ts';

const INTERNAL_TIMEOUT_MS = 3_600_000;
const INTERNAL_OUTPUT_TOKENS = 5000;

const A_KEY = "one of the worker's keys or passwords";
const PARTLY = 'It may have partly run.';

const earlyEnds: Record<StopReason | 'lapsed', Pick<CallResult, 'outcome' | 'text' | 'isWorkersFault'>> = {
  stopped: { outcome: 'aborted', text: `Aborted: the turn was stopped during this call. ${PARTLY}` },
  timeUp: { outcome: 'timedOut', text: `Timed out: the turn's time budget ran out during this call. ${PARTLY}` },
  drained: {
    outcome: 'failed',
    isWorkersFault: true,
    text: `Failed: the call was stopped because its worker shut down. ${PARTLY}`,
  },
  lapsed: {
    outcome: 'failed',
    isWorkersFault: true,
    text: `Failed: the call was stopped because its worker lost touch with the store. ${PARTLY}`,
  },
};

const NOT_STARTED: CallResult = {
  outcome: 'aborted',
  executed: false,
  text: 'The call was stopped before it started. It was not run.',
};

/** A claimed call, with all that its turn has to say about it. */
export interface Job extends Omit<ToolContext, 'callId' | 'signal' | 'lease'> {
  call: RecordedCall;
  /** Set when the call has waited, and is claimed again. */
  suspended?: SuspendedCall;
  /** Set when it has waited for a sub-agent. */
  agentResult?: CallResult;
  /** Set for the Stop hooks. */
  answer?: { text: string | null; isRepair: boolean };
  settings: Rights['settings'];
  /** They are open from the first attempt, so that nothing runs twice for them. */
  approvedHosts: string[];
  /** Its reason is a `StopReason`. */
  signal: AbortSignal;
  lease: Lease & { lapsed: AbortSignal; lengthMs: number };
}

type Ended = Extract<CallOutcome, { type: 'ended' }>;
/** `input` is what the model or a hook wrote, normalised, and `value` as the tool's schema turns it out. */
type Parsed = { type: 'parsed'; input: unknown; value: unknown };
type Attempted =
  | { type: 'ended'; result: CallResult & Pick<ToolResult, 'blockedHosts' | 'agent'> }
  | { type: 'lost'; cause: string };

const ended = (result: CallResult): Ended => ({ type: 'ended', result });
const reject = (reason: string) => ended(rejected(reason));

/** Takes a call as far as it can go: to its end, or to a wait for an approval or a sub-agent. */
export async function runCall(toolbox: Toolbox, given: Job): Promise<CallOutcome> {
  const job = { ...given, sandbox: { ...given.sandbox, mayGainHosts: asksAfterDenial(given.settings) } };
  if (job.call.internal) return runInternal(toolbox, job);
  const { tools } = await toolbox.of(job.turnId, job.signal);
  const tool = tools.find(({ name }) => name === job.call.tool);
  if (tool) return job.suspended ? resume(toolbox, job, tool, job.suspended) : begin(toolbox, job, tool);
  if (job.signal.aborted) return ended(NOT_STARTED);
  return reject(`there is no tool "${oneLine(job.call.tool, 100)}". The tools are: ${toolbox.describeOffer(tools)}.`);
}

/** The first claim. What comes before the attempt happens once, however long the call then waits. */
async function begin(toolbox: Toolbox, job: Job, tool: Tool): Promise<CallOutcome> {
  const given = await parseCall(job.call, tool);
  if (given.type === 'ended') return given;

  const hook = await toolbox.hooks.run('PreToolUse', hookInput(job, given.input), job, hooked(tool, given.input));
  if (job.signal.aborted) return ended(NOT_STARTED);
  if (hook.block !== undefined) {
    return ended({
      outcome: 'blocked',
      executed: false,
      text: `A hook blocked the call, and it was not run: ${hook.block}`,
    });
  }
  if (toolbox.secrets.isIn(hook.input)) return reject(`a hook put ${A_KEY} in its arguments.`);
  const parsed = hook.input
    ? await parseInput(tool, hook.input, 'a hook rewrote its arguments into invalid ones')
    : given;
  if (parsed.type === 'ended') return parsed;
  const rewritten = hook.input && `The call was rewritten to ${JSON.stringify(hook.input).slice(0, 2000)}`;
  const suspended = { input: parsed.input, context: [rewritten, hook.context].filter(Boolean).join('\n') };

  const intent = tool.intentOf?.(parsed.value) ?? {};
  const { refusal, isAllowed } = await toolbox.applyRules(intent);
  if (refusal) return reject(refusal);
  const ruling = beforeAttempt(rightsOf(toolbox, job), {
    intent,
    readOnly: tool.readOnly,
    isAllowed,
    hookAsks: hook.ask,
  });
  switch (ruling.type) {
    case 'refuse':
      return reject(ruling.reason);
    case 'ask':
      return { ...ruling, type: 'needsApproval', suspended };
    case 'proceed':
      return attemptOrEscalate(toolbox, job, tool, parsed.value, suspended);
  }
}

/** A later claim: the sub-agent has ended, or the call was approved. */
async function resume(toolbox: Toolbox, job: Job, tool: Tool, suspended: SuspendedCall): Promise<CallOutcome> {
  if (job.agentResult) return ended(await afterCall(toolbox, job, tool, suspended, job.agentResult));
  const rejectWithNotes = async ({ result }: Ended) => ended(await afterCall(toolbox, job, tool, suspended, result));
  // The call may have moved to a worker with other limits and rules since it was approved.
  if (suspended.approval?.grant.type === 'unsandboxed' && !allowsUnsandboxed(toolbox)) {
    return rejectWithNotes(reject('this worker runs nothing outside the sandbox.'));
  }
  const parsed = await parseInput(tool, suspended.input);
  if (parsed.type === 'ended') return rejectWithNotes(parsed);
  const { refusal } = await toolbox.applyRules(tool.intentOf?.(parsed.value) ?? {});
  return refusal ? rejectWithNotes(reject(refusal)) : attemptOrEscalate(toolbox, job, tool, parsed.value, suspended);
}

async function attemptOrEscalate(
  toolbox: Toolbox,
  job: Job,
  tool: Tool,
  value: unknown,
  { input, context, approval }: SuspendedCall,
): Promise<CallOutcome> {
  const granted = approval?.grant;
  const usual = asksAfterDenial(job.settings)
    ? withGrant(job.sandbox, { type: 'network', hosts: job.approvedHosts })
    : job.sandbox;
  const widened = withGrant(usual, granted);
  const sandbox = widened === usual ? usual : { ...widened, usual: { mode: usual.mode, allowHosts: usual.allowHosts } };
  const attempted = await attempt({ ...job, sandbox }, (toolContext) => tool.run(value, toolContext));
  if (attempted.type === 'lost') return attempted;

  const { result } = attempted;
  if (result.agent) return { type: 'spawnedAgent', agent: result.agent, suspended: { input, context } };
  const ruling = afterAttempt(rightsOf(toolbox, job), { tool, granted, result });
  if (ruling.type === 'ask')
    return { ...ruling, type: 'needsApproval', suspended: { input, context, deniedOutput: result.text } };
  return ended(await afterCall(toolbox, job, tool, { input, context }, result));
}

/** Runs a handler once. It ends in an output, in `RespondToModel`, or lost. */
async function attempt(job: Job, handler: (context: ToolContext) => Promise<ToolResult>): Promise<Attempted> {
  const { call, lease } = job;
  const signal = AbortSignal.any([job.signal, lease.lapsed]);
  // After a freeze the lease may be over, and the row fenced, before the timer that says so has fired.
  if (signal.aborted || monotonicMs() >= lease.expiresAt) {
    return ended({ ...NOT_STARTED, isWorkersFault: earlyEndOf(job).isWorkersFault });
  }

  let result: ToolResult | undefined;
  try {
    result = await unlessUnresponsive(handler({ ...job, callId: call.callId, signal }), signal, lease.lengthMs);
  } catch (error) {
    if (error instanceof RespondToModel)
      return ended({ outcome: 'failed', executed: true, text: `The call failed: ${error.message}` });
    return { type: 'lost', cause: `its handler crashed (${describeError(error)})` };
  }
  if (!result) return { type: 'lost', cause: 'its handler returned nothing' };
  if (result.outcome !== 'aborted') return ended({ ...result, executed: result.outcome !== 'rejected' });
  const early = earlyEndOf(job);
  return ended({ ...result, ...early, executed: true, text: `${early.text}\n${result.text}` });
}

const earlyEndOf = ({ signal }: Job) => earlyEnds[signal.aborted ? (signal.reason as StopReason) : 'lapsed'];

/** Gives up on a handler that is still running one lease after it was told to stop. */
function unlessUnresponsive<Result>(
  running: Promise<Result>,
  signal: AbortSignal,
  patienceMs: number,
): Promise<Result> {
  let timer: NodeJS.Timeout | undefined;
  let onAbort = () => {};
  const unresponsive = new Promise<never>((_, reject) => {
    onAbort = () => (timer = setTimeout(() => reject(new Error('it ignored the signal to stop')), patienceMs));
    signal.addEventListener('abort', onAbort);
  });
  return Promise.race([running, unresponsive]).finally(() => {
    clearTimeout(timer);
    signal.removeEventListener('abort', onAbort);
  });
}

/** PostToolUse sees a success, and may withhold it. What the hooks had to say goes to the model. */
async function afterCall(
  { hooks }: Toolbox,
  job: Job,
  tool: Tool,
  { input, context }: SuspendedCall,
  result: CallResult,
): Promise<CallResult> {
  const tool_response = { output: result.text, exit_code: result.exitCode };
  const hook =
    result.outcome === 'completed'
      ? await hooks.run('PostToolUse', { ...hookInput(job, input), tool_response }, job, hooked(tool, input))
      : {};
  if (hook.block !== undefined) {
    const why = job.signal.aborted
      ? 'was stopped before it could pass the result'
      : `withheld its result as unacceptable: ${hook.block}`;
    const text = `The call ran and its effects stand, but a hook ${why}`;
    return { outcome: 'blocked', executed: true, text, session: result.session };
  }
  const notes = [context, hook.context].flatMap((note) => (note ? `Note from a hook: ${note}` : []));
  return { ...result, text: [result.text, ...notes].join('\n\n') };
}

/** pawl's own calls pass no hook and need no approval, but the `deny` rules hold for them too. */
async function runInternal(toolbox: Toolbox, job: Job): Promise<CallOutcome> {
  const { cmd } = inputOf(job.call) as { cmd?: string };
  if (cmd === undefined) return attempt(job, (context) => askStopHooks(toolbox, job, context));
  const { refusal } = job.call.redacted
    ? { refusal: `it holds ${A_KEY}.` }
    : await toolbox.applyRules({ command: cmd });
  const command = { cmd, timeoutMs: INTERNAL_TIMEOUT_MS, maxOutputTokens: INTERNAL_OUTPUT_TOKENS, isInternal: true };
  if (!refusal) return attempt(job, (context) => toolbox.runShell(command, context));
  // No repair by the model can lift a rule.
  const { internal } = job.call;
  const isCheck = internal === 'check';
  const advice =
    internal === 'environment'
      ? 'Correct the configuration, then resume the turn.'
      : `Resume the turn with another --${internal}.`;
  const message = `The ${job.call.tool} command was not run: ${refusal} ${advice}`;
  return ended({
    ...rejected(refusal),
    fatal: turnError(isCheck ? 'CheckFailed' : 'SetupFailed', message),
  });
}

async function askStopHooks({ hooks }: Toolbox, job: Job, context: ToolContext): Promise<ToolResult> {
  const { text = null, isRepair = false } = job.answer ?? {};
  const { block } = await hooks.run(
    'Stop',
    { ...aboutTurn(job), last_assistant_message: text, stop_hook_active: isRepair },
    context,
  );
  if (context.signal.aborted) return { outcome: 'aborted', text: 'The hooks gave no answer.' };
  return block === undefined ? { outcome: 'completed', text: 'No hook objected.' } : { outcome: 'failed', text: block };
}

async function parseCall(call: RecordedCall, tool: Tool): Promise<Parsed | Ended> {
  if (call.cut) return reject('the output limit cut its arguments off. Send it again in smaller pieces.');
  if (call.redacted) return reject(`its arguments hold ${A_KEY}, where they now say [redacted].`);
  if (call.payload === 'function') {
    const input = inputOf(call);
    return input ? parseInput(tool, input) : reject('its arguments are not a JSON object.');
  }
  if (tool.freeformField) return parseInput(tool, { [tool.freeformField]: call.arguments });
  const problem = `${tool.name} takes JSON arguments, but was called with freeform text`;
  const advice = 'The provider broke the tool contract: check that it supports function tools, then resume the turn.';
  return ended({ ...rejected(`${problem}.`), fatal: turnError('Fatal', `${problem}. Nothing ran. ${advice}`) });
}

async function parseInput(tool: Tool, given: unknown, problem = 'invalid arguments'): Promise<Parsed | Ended> {
  try {
    // The ledger's call is already normalised, unless an earlier release recorded it.
    const input = normalizeArguments(given as Record<string, unknown>, schemaOf(tool));
    const parsed = await tool.input.safeParseAsync(input);
    return parsed.success
      ? { type: 'parsed', input, value: parsed.data }
      : reject(`${problem}: ${describeIssues(parsed.error)}.`);
  } catch (error) {
    // A custom schema's transform may throw. Nothing has run yet.
    return reject(`${problem}: ${describeError(error)}.`);
  }
}

const hooked = (tool: Tool, input: unknown): HookedTool => ({
  normalize: (rewritten) => normalizeArguments(rewritten, schemaOf(tool)),
  async asPatch(rewritten) {
    const parsed = tool.asPatch && (await parseInput(tool, rewritten ?? input));
    return parsed?.type === 'parsed' ? tool.asPatch?.(parsed.value) : undefined;
  },
});

const rightsOf = ({ limits }: Toolbox, { settings }: Job): Rights => ({ settings, limits });

const aboutTurn = ({ threadId, turnId, sandbox }: Job) => ({
  session_id: threadId,
  turn_id: turnId,
  cwd: startFolderOf(sandbox),
});

const hookInput = (job: Job, input: unknown) => ({
  ...aboutTurn(job),
  tool_name: job.call.tool,
  tool_input: input as Record<string, unknown>,
  tool_use_id: job.call.callId,
});
