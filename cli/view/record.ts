import { activities, lengthOf, mergedSpans } from '../../client/report/spans.ts';
import { timelineOf, type Timeline } from '../../client/report/timeline.ts';
import {
  describeRetries,
  describeUsage,
  describeWait,
  resumeAdvice,
  resumeCommand,
} from '../../client/report/words.ts';
import { formatDuration } from '../../protocol/duration.ts';
import { describeWorkspace } from '../../protocol/events.ts';
import type { TurnRecord, TurnSummary } from '../../protocol/operations.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { callTitle } from './calls.ts';
import { blank, type Line, type Tone } from './line.ts';
import { nextStepLines } from './next-step.ts';
import { stepLines } from './steps.ts';
import { summaryLines } from './summary.ts';

const command = (text: string): Line => ({ lead: '  ', text, tone: 'cyan', fit: 'exact' });

function outcomeLines(turn: TurnSummary, timeline: Timeline): Line[] {
  const { envelope, started, diff } = timeline;
  if (!envelope) return progressLines(turn, timeline);
  const lines = summaryLines(envelope, { startedAt: started?.at, diff });
  const nextStep = nextStepLines(envelope);
  if (!turn.parentTurnId || nextStep.length === 0) return lines;
  return [...lines.slice(0, -nextStep.length), blank, { text: resumeAdvice(turn) }, command(resumeCommand(turn))];
}

function progressLines(turn: TurnSummary, timeline: Timeline): Line[] {
  return [
    { lead: '… ', leadTone: 'cyan', text: 'Running', tone: 'bold', note: formatDuration(timeline.to - timeline.from) },
    { lead: '  ', text: describeWait(turn, timeline) },
    { lead: '  ', text: describeUsage(turn.usage), tone: 'dim' },
    ...turn.approvals.flatMap((request) => [
      { lead: '  ', text: `Approval ${request.approvalId} is open: ${callTitle(request)}` },
      command(pawlCommand('approve', turn.turnId, request.approvalId)),
    ]),
  ];
}

function factLines({ turn, prompt }: TurnRecord, timeline: Timeline): Line[] {
  const { started } = timeline;
  const times = activities.map(
    (activity) => `${formatDuration(lengthOf(mergedSpans(timeline, activity)))} ${activity}`,
  );
  const facts = {
    Turn: turn.turnId,
    Thread: turn.threadId,
    Parent: turn.parentTurnId,
    Started: new Date(timeline.from).toISOString(),
    Model: started && `${started.model} (${started.provider})`,
    Workspace: describeWorkspace(turn.workspace),
    Sandbox: started?.sandbox,
    Host: turn.host,
    Labels: Object.entries(turn.labels)
      .map(([name, value]) => `${name}=${value}`)
      .join(', '),
    Time: times.join(', '),
    Retries: describeRetries(timeline).join(', '),
    Prompt: prompt?.trim(),
  };
  return Object.entries(facts).flatMap(([name, text]) =>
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

/** The outcome comes first, so that after a Fatal the lost call is the first thing read. */
export function recordLines(record: TurnRecord): Line[] {
  const timeline = timelineOf(record);
  return [
    ...outcomeLines(record.turn, timeline),
    blank,
    ...factLines(record, timeline),
    ...timeline.steps.flatMap(stepLines),
    ...diffLines(timeline),
  ];
}
