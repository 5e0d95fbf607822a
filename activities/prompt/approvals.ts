import { settingsOf, type Turn } from '../../store/turn.ts';
import { allowsUnsandboxed } from '../approvals/policy.ts';
import type { Host } from '../host/host.ts';

/** What the model is told of approvals and of the turn's check. */
export function describeApprovals(turn: Turn, host: Host): string[] {
  const { approval = 'never', sandbox, check } = settingsOf(turn);
  const mayAsk = approval !== 'never' && allowsUnsandboxed(host);
  const escalation = mayAsk
    ? 'If the task needs a command to run outside the sandbox, set sandbox_permissions to require_escalated, with a justification. A reviewer decides.'
    : 'Nothing can run outside the sandbox, so do not set sandbox_permissions.';
  return [
    ...(sandbox === 'danger-full-access' ? [] : [escalation]),
    ...(check ? [`When you finish, this command is run, and the work is accepted only if it passes: ${check}`] : []),
  ];
}
