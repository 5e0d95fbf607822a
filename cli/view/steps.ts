import { openStateOf, type Call, type Entry, type Step } from '../../client/report/timeline.ts';
import { describeGrant, describeResponse, describeRetry } from '../../client/report/words.ts';
import { formatDuration } from '../../protocol/duration.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { requestLines, resolutionLines } from './approvals.ts';
import { callBeginLines, callEndLines, callTitle } from './calls.ts';
import { blank, type Line } from './line.ts';
import { compactionLines, messageLines, planLines, reasoningLines, steeringLines, warningLines } from './messages.ts';

function callLines(call: Call): Line[] {
  const { begin, events, end } = call;
  const title = `${begin.corrective ? 'Corrective call: ' : ''}${callTitle(begin)}`;
  if (end && events.length === 0) return callEndLines(title, end);
  return [
    ...callBeginLines(title).map((line) => ({ ...line, note: end ? '' : openStateOf(call) })),
    ...events.flatMap(entryLines),
    ...(end ? callEndLines(callTitle(begin), end) : []),
  ];
}

function entryLines(entry: Entry): Line[] {
  switch (entry.type) {
    case 'Call':
      return callLines(entry);
    case 'TokenCount':
      return [{ text: `Model: ${formatDuration(entry.durationMs)}, ${describeResponse(entry)}`, tone: 'dim' }];
    case 'StreamError':
      return [
        { lead: '↻ ', leadTone: 'yellow', text: `Transport retry ${describeRetry(entry)}`, note: entry.error.message },
      ];
    case 'EscalationAttempt':
      return [{ lead: '↑ ', leadTone: 'yellow', text: `Escalation attempt, ${describeGrant(entry.grant)}` }];
    case 'ApprovalRequested':
      // The last line says how to answer, which the top of the report does for requests that are still open.
      return requestLines(entry).slice(0, -1);
    case 'ApprovalResolved':
      return resolutionLines(entry);
    case 'AgentSpawned':
      return [{ lead: '  ', text: `Sub-agent: ${pawlCommand('show', entry.agentTurnId)}`, tone: 'cyan', fit: 'exact' }];
    case 'AgentMessage':
      return messageLines(entry.text);
    case 'Reasoning':
      return reasoningLines(entry.text);
    case 'UserMessage':
      return steeringLines(entry.text);
    case 'ContextCompacted':
      return compactionLines(entry);
    case 'PlanUpdated':
      return planLines(entry);
    case 'Warning':
      return warningLines(entry.message);
    default:
      return [];
  }
}

/** Everything is indented, so that a model's text cannot pass for a heading. */
export function stepLines({ number, entries }: Step): Line[] {
  const lines = entries.flatMap(entryLines).filter((line) => line !== blank);
  return [
    blank,
    { text: number === 0 ? 'Set-up' : `Step ${number}`, tone: 'bold' },
    ...lines.map((line) => ({ ...line, lead: `  ${line.lead ?? ''}` })),
  ];
}
