import { describeGrant } from '../../client/report/words.ts';
import type { EventOf } from '../../protocol/events.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { jsonLine } from './json-view.ts';
import { blank, type Line } from './line.ts';
import { plainText } from './plain-text.ts';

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
  const answer = `${pawlCommand('approve', turnId, approvalId)}  or  ${pawlCommand('deny', turnId, approvalId)}`;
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
