import type { Limits } from '../activities/host/host.ts';
import type { Grant } from '../protocol/approvals.ts';
import type { ToolOutcome } from '../protocol/events.ts';
import type { TurnSettings } from '../protocol/request.ts';
import type { SandboxPolicy } from '../sandbox/index.ts';
import type { ShellRules } from './approval-rules.ts';
import type { Intent, Tool } from './tool.ts';

interface Request {
  grant: Grant;
  reason: string;
}

interface Rights {
  settings: Pick<TurnSettings, 'approval' | 'sandbox'>;
  limits: Pick<Limits, 'maxSandbox'>;
}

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

/** What must be asked before the first attempt, or why the call is refused. Undefined if it may just run. */
export function beforeAttempt(
  rights: Rights,
  call: { intent: Intent; readOnly?: boolean; isAllowed?: boolean; hookAsks?: string },
): Request | { refusal: string } | undefined {
  const { approval = 'never', sandbox } = rights.settings;
  const { intent, readOnly, isAllowed, hookAsks } = call;
  if (intent.escalation !== undefined && sandbox !== 'danger-full-access') {
    if (approval === 'never') return { refusal: 'this turn may not leave the sandbox. Do what is possible inside it.' };
    if (!allowsUnsandboxed(rights))
      return { refusal: 'this worker runs nothing outside the sandbox. Do what is possible inside it.' };
    return {
      grant: { type: 'unsandboxed' },
      reason: `The model asks to run this outside the sandbox: ${intent.escalation || 'it gave no reason'}`,
    };
  }
  if (hookAsks !== undefined) {
    if (approval === 'never')
      return { refusal: `a hook wants it approved, and this turn asks for no approvals. ${hookAsks}` };
    return { grant: { type: 'run' }, reason: `A hook wants this approved: ${hookAsks}` };
  }
  const needsAsking = approval === 'always' && (intent.canWrite ?? !readOnly) && !isAllowed;
  return needsAsking
    ? { grant: { type: 'run' }, reason: 'This call can write, and the policy is to ask first.' }
    : undefined;
}

/** The escalation to ask for after an attempt, if every condition for one holds. */
export function afterAttempt(
  rights: Rights,
  call: { tool: Pick<Tool, 'escalates'>; result: { outcome: ToolOutcome; blockedHosts?: string[] }; granted?: Grant },
): Request | undefined {
  const { sandbox } = rights.settings;
  const { tool, result, granted = { type: 'run' } } = call;
  const wasSandboxed = sandbox !== 'danger-full-access' && granted.type === 'run';
  if (result.outcome !== 'denied' || !tool.escalates || !wasSandboxed) return undefined;
  if (!asksAfterDenial(rights.settings)) return undefined;

  const again = 'The whole call would run again, and its first attempt may already have had effects.';
  const hosts = result.blockedHosts?.toSorted();
  if (hosts?.length)
    return { grant: { type: 'network', hosts }, reason: `The network policy blocked ${hosts.join(', ')}. ${again}` };
  return allowsUnsandboxed(rights)
    ? { grant: { type: 'unsandboxed' }, reason: `The sandbox denied this call. ${again}` }
    : undefined;
}

export function withGrant(policy: SandboxPolicy, grant: Grant | undefined): SandboxPolicy {
  if (grant?.type === 'unsandboxed') return { ...policy, mode: 'danger-full-access' };
  return grant?.type === 'network' ? { ...policy, allowHosts: [...(policy.allowHosts ?? []), ...grant.hosts] } : policy;
}
