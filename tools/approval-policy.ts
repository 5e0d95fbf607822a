import type { Grant } from '../protocol/approvals.ts';
import type { ToolOutcome } from '../protocol/events.ts';
import type { Limits } from '../protocol/hosts.ts';
import type { TurnSettings } from '../protocol/request.ts';
import type { SandboxPolicy } from '../sandbox/index.ts';
import type { ShellRules } from './approval-rules.ts';
import type { Intent, Tool } from './tool.ts';

/** What the approval policy says of a call at one point. */
type Ruling = { type: 'proceed' } | { type: 'ask'; grant: Grant; reason: string } | { type: 'refuse'; reason: string };

export interface Rights {
  settings: Pick<TurnSettings, 'approval' | 'sandbox'>;
  limits: Pick<Limits, 'maxSandbox'>;
}

const PROCEED = { type: 'proceed' } as const;
const ask = (grant: Grant, reason: string) => ({ type: 'ask', grant, reason }) as const;
const refuse = (reason: string) => ({ type: 'refuse', reason }) as const;

export const allowsUnsandboxed = ({ limits }: Pick<Rights, 'limits'>) => limits.maxSandbox === 'danger-full-access';

export const asksAfterDenial = ({ approval }: Rights['settings']) => approval === 'on-failure' || approval === 'always';

/** Why the `deny` rules refuse a call, under every policy; and whether the `allow` rules spare it an approval. */
export async function applyRules(rules: ShellRules, hasDenyRules: boolean, { command, typed }: Intent) {
  const text = command ?? typed;
  const verdict = text ? await rules.judge(text) : undefined;
  if (verdict?.type === 'denied') return { refusal: `the operator's policy forbids \`${verdict.rule}\`.` };
  if (verdict?.type === 'unparsable' && command && hasDenyRules) {
    return {
      refusal: "it cannot be parsed, so it cannot be checked against the operator's policy. Write it more simply.",
    };
  }
  return { isAllowed: command !== undefined && verdict?.type === 'allowed' };
}

/** Whether a call may just run, must be asked about before its first attempt, or is refused. */
export function beforeAttempt(
  rights: Rights,
  call: { intent: Intent; readOnly?: boolean; isAllowed?: boolean; hookAsks?: string },
): Ruling {
  const { approval = 'never', sandbox } = rights.settings;
  const { intent, readOnly, isAllowed, hookAsks } = call;
  if (intent.escalation !== undefined && sandbox !== 'danger-full-access') {
    if (approval === 'never') return refuse('this turn may not leave the sandbox. Do what is possible inside it.');
    if (!allowsUnsandboxed(rights))
      return refuse('this worker runs nothing outside the sandbox. Do what is possible inside it.');
    return ask(
      { type: 'unsandboxed' },
      `The model asks to run this outside the sandbox: ${intent.escalation || 'it gave no reason'}`,
    );
  }
  if (hookAsks !== undefined) {
    if (approval === 'never')
      return refuse(`a hook wants it approved, and this turn asks for no approvals. ${hookAsks}`);
    return ask({ type: 'run' }, `A hook wants this approved: ${hookAsks}`);
  }
  const needsAsking = approval === 'always' && (intent.canWrite ?? !readOnly) && !isAllowed;
  return needsAsking ? ask({ type: 'run' }, 'This call can write, and the policy is to ask first.') : PROCEED;
}

/** Asks for an escalation attempt, if every condition for one holds. */
export function afterAttempt(
  rights: Rights,
  call: { tool: Pick<Tool, 'escalates'>; result: { outcome: ToolOutcome; blockedHosts?: string[] }; granted?: Grant },
): Exclude<Ruling, { type: 'refuse' }> {
  const { tool, result, granted = { type: 'run' } } = call;
  const wasSandboxed = rights.settings.sandbox !== 'danger-full-access' && granted.type === 'run';
  if (result.outcome !== 'denied' || !tool.escalates || !wasSandboxed || !asksAfterDenial(rights.settings))
    return PROCEED;
  const again = 'The whole call would run again, and its first attempt may already have had effects.';
  const hosts = result.blockedHosts?.toSorted();
  if (hosts?.length) return ask({ type: 'network', hosts }, `The network policy blocked ${hosts.join(', ')}. ${again}`);
  return allowsUnsandboxed(rights) ? ask({ type: 'unsandboxed' }, `The sandbox denied this call. ${again}`) : PROCEED;
}

export function withGrant(policy: SandboxPolicy, grant: Grant | undefined): SandboxPolicy {
  if (grant?.type === 'unsandboxed') return { ...policy, mode: 'danger-full-access' };
  return grant?.type === 'network' ? { ...policy, allowHosts: [...(policy.allowHosts ?? []), ...grant.hosts] } : policy;
}
