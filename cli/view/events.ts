// How each event reads at a terminal, live or in `pawl show`: messages, then tool calls, then approvals.

import { describeDecision, describeGrant } from '../../client/report/words.ts';
import { formatDuration } from '../../protocol/duration.ts';
import { describeWorkspace, type EventOf, type ToolOutcome } from '../../protocol/events.ts';
import { COMMAND_HEADER, pawlCommand } from '../../protocol/text.ts';
import { jsonLine, plainText } from './escape.ts';
import { blank, commandLine, type Line, type Tone } from './screen.ts';

export function startLines({ turnId, model, sandbox, workspace }: EventOf<'TurnStarted'>): Line[] {
  const setting = [model, sandbox, describeWorkspace(workspace)].filter(Boolean).join(' · ');
  return [{ lead: 'Turn ', text: turnId, tone: 'bold', fit: 'exact' }, { text: setting, tone: 'dim' }, blank];
}

/** Flush left and with fenced code unwrapped, so that it can be copied. */
export function messageLines(message: string): Line[] {
  if (message.trim() === '') return [];
  let fenced = false;
  const lines = message
    .trimEnd()
    .split(/\r?\n/)
    .map((text): Line => {
      if (text.trimStart().startsWith('```')) fenced = !fenced;
      return { text, fit: fenced ? 'exact' : 'wrap' };
    });
  return [blank, ...lines, blank];
}

export function reasoningLines(summary: string): Line[] {
  const text = summary
    .replace(/^\*\*(.+)\*\*$/gm, '$1')
    .replace(/\n{2,}/g, '\n')
    .trim();
  return text ? [blank, { text, tone: 'dim' }, blank] : [];
}

export function retryLines({ attempt, maxRetries, delayMs, error }: EventOf<'StreamError'>): Line[] {
  const text = `Reconnecting... ${attempt}/${maxRetries} after ${formatDuration(delayMs)}`;
  return [{ lead: '↻ ', leadTone: 'yellow', text, note: error.message }];
}

export function warningLines(message: string): Line[] {
  return [{ lead: '! ', leadTone: 'yellow', text: message }];
}

export function steeringLines(text: string): Line[] {
  return [blank, { lead: '> ', leadTone: 'cyan', text }, blank];
}

export function compactionLines({ tokensBefore, tokensAfter }: EventOf<'ContextCompacted'>): Line[] {
  return [{ text: `Compacted the conversation from ${tokensBefore} to about ${tokensAfter} tokens.`, tone: 'dim' }];
}

const planMarks = { completed: '[x]', in_progress: '[>]', pending: '[ ]' };

export function planLines({ plan }: EventOf<'PlanUpdated'>): Line[] {
  return plan.map(({ step, status }) => ({ lead: `  ${planMarks[status]} `, leadTone: 'dim', text: step }));
}

export function agentLines({ agentTurnId }: EventOf<'AgentSpawned'>): Line[] {
  return [
    { lead: '  ', text: `To follow the sub-agent: ${pawlCommand('attach', agentTurnId)}`, tone: 'dim', fit: 'exact' },
  ];
}

const TAIL_LINES = { short: 3, long: 8 };
/** More than any tail needs, however the output is coloured. */
export const TAIL_CHARACTERS = 16_384;
const EXPLANATION_CHARACTERS = 600;

interface OutcomeStyle {
  mark: string;
  tone: Tone;
  label?: string;
}

const outcomeStyles: Record<ToolOutcome, OutcomeStyle> = {
  completed: { mark: '✓', tone: 'green' },
  failed: { mark: '✗', tone: 'red', label: 'failed' },
  timedOut: { mark: '✗', tone: 'red', label: 'timed out' },
  denied: { mark: '✗', tone: 'yellow', label: 'denied by the sandbox' },
  declined: { mark: '–', tone: 'yellow', label: 'declined' },
  rejected: { mark: '–', tone: 'yellow', label: 'rejected' },
  blocked: { mark: '–', tone: 'yellow', label: 'blocked' },
  aborted: { mark: '–', tone: 'yellow', label: 'aborted' },
  lost: { mark: '?', tone: 'red', label: 'outcome unknown' },
};

export function callTitle({ tool, summary }: { tool: string; summary?: string }): string {
  if (!summary) return tool;
  if (tool === 'exec_command') return `$ ${summary}`;
  return summary.startsWith(tool) ? summary : `${tool} ${summary}`;
}

/** For a log, which has no live area to show what is running. */
export function callBeginLines(title: string): Line[] {
  return [{ lead: '› ', text: title, fit: 'clip' }];
}

export function callEndLines(title: string, end: EventOf<'ToolCallEnd'>): Line[] {
  const { outcome, executed, exitCode, durationMs, success } = end;
  const style = Object.hasOwn(outcomeStyles, outcome)
    ? outcomeStyles[outcome]
    : { mark: '·', tone: 'dim' as const, label: outcome };
  const exit = typeof exitCode === 'number' && `exit ${exitCode}`;
  const note = [style.label, exit, executed ? formatDuration(durationMs) : 'not run'].filter(Boolean).join(' · ');
  const head: Line = { lead: `${style.mark} `, leadTone: style.tone, text: title, note, fit: 'clip' };

  if (COMMAND_HEADER.test(end.output) || exit) return [head, ...outputTail(end.output, success ? 'short' : 'long')];
  return success ? [head] : [head, ...explanation(end.output)];
}

/** The last lines that a command printed. */
export function outputTail(output: string, length: keyof typeof TAIL_LINES): Line[] {
  const lines = output
    .replace(COMMAND_HEADER, '')
    .slice(-TAIL_CHARACTERS)
    .split('\n')
    // A progress bar redraws itself after a carriage return: only its last state counts.
    .map((line) => line.split('\r').map(plainText).findLast(Boolean) ?? '')
    .filter((line) => line.trim() !== '');
  const tail = lines.slice(-TAIL_LINES[length]);
  return tail.map((text, index) => ({ ...quoted(text, index === 0 && tail.length < lines.length), fit: 'clip' }));
}

/** A refusal or a tool's own error gives its reason first. */
function explanation(output: string): Line[] {
  const lines = plainText(output.slice(0, EXPLANATION_CHARACTERS)).split('\n').filter(Boolean);
  const shown = lines.slice(0, TAIL_LINES.long);
  const cut = output.length > EXPLANATION_CHARACTERS || shown.length < lines.length;
  return shown.map((text, index) => quoted(cut && index === shown.length - 1 ? `${text}…` : text));
}

function quoted(text: string, afterGap = false): Line {
  return { lead: afterGap ? '  ⋮ ' : '  │ ', leadTone: 'dim', text, tone: 'dim' };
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
    reviewer === 'user' ? commandLine(answer) : { lead: '  ', text: 'The guardian decides.', tone: 'dim' },
  ];
}

export function resolutionLines(event: EventOf<'ApprovalResolved'>): Line[] {
  return [{ lead: '  ', text: `${event.approvalId} ${describeDecision(event)}`, note: event.reason }, blank];
}

export function escalationLines({ grant }: EventOf<'EscalationAttempt'>): Line[] {
  return [{ lead: '↑ ', leadTone: 'yellow', text: `Second attempt, ${describeGrant(grant)}` }];
}
