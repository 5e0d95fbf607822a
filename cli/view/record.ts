// What `pawl show` prints.

import {
  lengthOf,
  mergedSpans,
  openStateOf,
  spanKinds,
  timelineOf,
  type Call,
  type Entry,
  type Step,
  type Timeline,
} from '../../client/report/timeline.ts';
import {
  describeGrant,
  describeResponse,
  describeRetries,
  describeRetry,
  describeSetting,
  describeUsage,
  describeWait,
  resumeAdvice,
  resumeCommand,
} from '../../client/report/words.ts';
import { formatDuration } from '../../protocol/duration.ts';
import type { TurnRecord, TurnSummary } from '../../protocol/operations.ts';
import { pawlCommand } from '../../protocol/text.ts';
import {
  callBeginLines,
  callEndLines,
  callTitle,
  compactionLines,
  messageLines,
  planLines,
  reasoningLines,
  requestLines,
  resolutionLines,
  steeringLines,
  warningLines,
} from './events.ts';
import { blank, commandLine, type Line, type Tone } from './screen.ts';
import { nextStepLines, summaryLines } from './summary.ts';

/** The outcome comes first, so that after a Fatal the lost call is the first thing read. */
export function recordLines(record: TurnRecord): Line[] {
  const timeline = timelineOf(record);
  return [
    ...outcomeLines(record.turn, timeline),
    blank,
    ...detailLines(record, timeline),
    ...timeline.steps.flatMap(stepLines),
    ...diffLines(timeline),
  ];
}

function outcomeLines(turn: TurnSummary, timeline: Timeline): Line[] {
  const { envelope, started, diff } = timeline;
  if (!envelope) return progressLines(turn, timeline);
  const lines = summaryLines(envelope, { startedAt: started?.at, diff });
  const nextStep = nextStepLines(envelope);
  if (!turn.parentTurnId || nextStep.length === 0) return lines;
  return [...lines.slice(0, -nextStep.length), blank, { text: resumeAdvice(turn) }, commandLine(resumeCommand(turn))];
}

function progressLines(turn: TurnSummary, timeline: Timeline): Line[] {
  return [
    { lead: '… ', leadTone: 'cyan', text: 'Running', tone: 'bold', note: formatDuration(timeline.to - timeline.from) },
    { lead: '  ', text: describeWait(turn, timeline) },
    { lead: '  ', text: describeUsage(turn.usage), tone: 'dim' },
    ...turn.approvals.flatMap((request) => [
      { lead: '  ', text: `Approval ${request.approvalId} is open: ${callTitle(request)}` },
      commandLine(pawlCommand('approve', turn.turnId, request.approvalId)),
    ]),
  ];
}

function detailLines({ turn, prompt }: TurnRecord, timeline: Timeline): Line[] {
  const times = spanKinds.map((kind) => `${formatDuration(lengthOf(mergedSpans(timeline, kind)))} ${kind}`);
  const details = {
    Turn: turn.turnId,
    ...describeSetting(turn, timeline),
    Time: times.join(', '),
    Retries: describeRetries(timeline).join(', '),
    Prompt: prompt?.trim(),
  };
  return Object.entries(details).flatMap(([name, text]) =>
    text ? { lead: name.padEnd(11), leadTone: 'dim', text } : [],
  );
}

const diffTones: Record<string, Tone> = { '+': 'green', '-': 'red', '@': 'cyan', d: 'bold' };

/** The encoded content of a binary file, which runs to the next file's header. */
const BINARY_CONTENT = /(?<=\nGIT binary patch\n)(?:(?!diff --git )[^\n]*(?:\n|$))*/g;

function diffLines({ diff }: Timeline): Line[] {
  if (!diff?.diff) return [];
  const lines = diff.diff.replace(BINARY_CONTENT, '').trimEnd().split(/\r?\n/);
  return [
    blank,
    { text: 'Diff', tone: 'bold' },
    ...lines.map((text): Line => ({ lead: '  ', text, tone: diffTones[text.charAt(0)], fit: 'exact' })),
  ];
}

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
      return [commandLine(`Sub-agent: ${pawlCommand('show', entry.agentTurnId)}`)];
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
function stepLines({ number, entries }: Step): Line[] {
  const lines = entries.flatMap(entryLines).filter((line) => line !== blank);
  return [
    blank,
    { text: number === 0 ? 'Set-up' : `Step ${number}`, tone: 'bold' },
    ...lines.map((line) => ({ ...line, lead: `  ${line.lead ?? ''}` })),
  ];
}
