import type { Grant } from '../../protocol/approvals.ts';
import type { EventOf } from '../../protocol/events.ts';
import { jsonLine } from './json-view.ts';
import { blank, type Line } from './line.ts';
import { plainText } from './plain-text.ts';

export function describeGrant(grant: Grant): string {
  if (grant.type === 'network') return `with access to ${grant.hosts.join(', ')}`;
  return grant.type === 'unsandboxed' ? 'outside the sandbox' : 'with its usual rights';
}

/** All of the input, never a summary. Text with characters that a terminal would hide is shown escaped. */
function inputLines(input: unknown): Line[] {
  return Object.entries(input ?? {}).flatMap(([name, value]) => {
    if (value === null || name === 'justification') return [];
    const text = typeof value === 'string' && plainText(value) === value ? value : jsonLine(value).trimEnd();
    return { lead: `  ${name}: `, leadTone: 'dim', text, fit: 'exact' };
  });
}

export function requestLines(request: EventOf<'ApprovalRequested'>): Line[] {
  const { approvalId, turnId, tool, grant, input, reason, reviewer } = request;
  const answer = `pawl approve ${turnId} ${approvalId}  or  pawl deny ${turnId} ${approvalId}`;
  return [
    blank,
    {
      lead: '? ',
      leadTone: 'yellow',
      text: `Approval ${approvalId}: run ${tool} ${describeGrant(grant)}`,
      tone: 'bold',
    },
    ...inputLines(input),
    { lead: '  ', text: reason },
    reviewer === 'user'
      ? { lead: '  ', text: answer, tone: 'cyan', fit: 'exact' }
      : { lead: '  ', text: 'The guardian decides.', tone: 'dim' },
  ];
}

export function resolutionLines({ approvalId, decision, by, reason }: EventOf<'ApprovalResolved'>): Line[] {
  const isAnswer = decision === 'approved' || decision === 'denied';
  return [{ lead: '  ', text: `${approvalId} ${decision}${isAnswer ? ` by ${by}` : ''}`, note: reason }, blank];
}

export function escalationLines({ grant }: EventOf<'EscalationAttempt'>): Line[] {
  return [{ lead: '↑ ', leadTone: 'yellow', text: `Second attempt, ${describeGrant(grant)}` }];
}
