import { formatDuration } from '../../protocol/duration.ts';
import { describeWorkspace, type EventOf } from '../../protocol/events.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { blank, type Line } from './line.ts';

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
