import { formatDuration } from '../../protocol/duration.ts';
import type { EventOf, TurnEvent } from '../../protocol/events.ts';
import { callTitle, outputTail, TAIL_CHARACTERS } from './calls.ts';
import type { Line } from './line.ts';
import { messageLines } from './messages.ts';

export const FRAME_MS = 80;
const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';

interface RunningCall {
  title: string;
  since: number;
  output: string;
}

/** What is under way and may yet change. Deltas show only here, so a lost or voided one leaves no trace. */
export class Progress {
  readonly #calls = new Map<string, RunningCall>();
  readonly #awaitedAnswers = new Set<string>();
  #draft = '';
  #retryAt = 0;
  #since = Date.now();

  update(event: TurnEvent): void {
    switch (event.type) {
      case 'AgentMessageDelta':
        this.#draft += event.text;
        this.#retryAt = 0;
        break;
      case 'ToolOutputDelta': {
        const call = this.#calls.get(event.callId);
        if (call) call.output = (call.output + event.text).slice(-TAIL_CHARACTERS);
        break;
      }
      case 'TurnStarted':
        this.#since = localTimeOf(event);
        break;
      case 'StreamError':
        this.#draft = '';
        this.#retryAt = localTimeOf(event) + event.delayMs;
        break;
      case 'Warning':
        if (event.retryAt) this.#retryAt = Date.parse(event.retryAt);
        break;
      case 'ToolCallBegin':
        this.#calls.set(event.callId, { title: callTitle(event), since: localTimeOf(event), output: '' });
        this.#draft = '';
        break;
      case 'ToolCallEnd':
        this.#calls.delete(event.callId);
        break;
      case 'ApprovalRequested':
        if (event.reviewer === 'user') this.#awaitedAnswers.add(event.approvalId);
        break;
      case 'ApprovalResolved':
        this.#awaitedAnswers.delete(event.approvalId);
        break;
      case 'AgentMessage':
      case 'TokenCount':
        this.#draft = '';
        this.#retryAt = 0;
        break;
      default:
    }
  }

  titleOf(end: EventOf<'ToolCallEnd'>): string {
    return this.#calls.get(end.callId)?.title ?? end.tool;
  }

  lines(now: number): Line[] {
    // A redraw would erase what the person is typing.
    if (this.#awaitedAnswers.size) return [];
    const spinner = { lead: `${SPINNER[Math.floor(now / FRAME_MS) % SPINNER.length]} `, leadTone: 'cyan' } as const;
    const calls = [...this.#calls.values()].flatMap(({ title, since, output }): Line[] => [
      { ...spinner, text: title, note: elapsed(now - since), fit: 'clip' },
      ...outputTail(output, 'short'),
    ]);
    const draft = messageLines(this.#draft);
    if (this.#retryAt > now) {
      const text = `Retrying in ${formatDuration(Math.ceil((this.#retryAt - now) / 1000) * 1000)}`;
      return [...calls, { ...spinner, text, tone: 'yellow' }];
    }
    if (calls.length > 0) return [...draft, ...calls];
    return [...draft, { ...spinner, text: 'Working', tone: 'dim', note: elapsed(now - this.#since) }];
  }
}

/** A worker's clock may run ahead of ours. */
function localTimeOf(event: TurnEvent): number {
  return Math.min(Date.parse(event.at) || Infinity, Date.now());
}

function elapsed(ms: number): string {
  return ms < 1000 ? '' : formatDuration(Math.floor(ms / 1000) * 1000);
}
