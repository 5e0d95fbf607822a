import { fstatSync } from 'node:fs';
import { formatDuration } from '../../protocol/duration.ts';
import type { TurnError } from '../../protocol/errors.ts';
import { isEnvelope, type Envelope, type EventOf, type TurnEvent } from '../../protocol/events.ts';
import { jsonLine, plainText } from './escape.ts';
import {
  agentLines,
  callBeginLines,
  callEndLines,
  callTitle,
  compactionLines,
  escalationLines,
  messageLines,
  outputTail,
  planLines,
  reasoningLines,
  requestLines,
  resolutionLines,
  retryLines,
  startLines,
  steeringLines,
  TAIL_CHARACTERS,
  warningLines,
} from './events.ts';
import { Screen, type Line } from './screen.ts';
import { errorLines, summaryLines, type SummaryContext } from './summary.ts';
import type { View, ViewOptions } from './view.ts';

/** One turn for a person to read: progress on stderr, and the final answer on stdout. */
export class HumanView implements View {
  readonly #stdout: NodeJS.WriteStream;
  readonly #sharedOutput: boolean;
  readonly #screen: Screen;
  readonly #progress = new Progress();
  readonly #context: SummaryContext = {};
  #lastMessage: string | undefined;
  /** An `Error` waits for the envelope that repeats it, so that it shows once. */
  #heldError: TurnError | undefined;
  #ticker: NodeJS.Timeout | undefined;
  #closed = false;

  constructor({ stdout, stderr, env }: ViewOptions) {
    this.#stdout = stdout;
    this.#sharedOutput = sameDestination(stdout, stderr);
    this.#screen = new Screen(stderr, env);
  }

  event(event: TurnEvent): void {
    if (isEnvelope(event)) return this.#finish(event);
    const lines = this.#linesFor(event);
    this.#progress.update(event);
    if (this.#screen.interactive && !this.#closed) this.#ticker ??= setInterval(() => this.#draw([]), FRAME_MS).unref();
    // Deltas wait for the next frame, so a flood of them costs no more than a trickle.
    if (lines.length > 0) this.#draw(lines);
  }

  notice(text: string): void {
    this.#draw([{ text, fit: 'exact' }]);
  }

  close(): void {
    this.#closed = true;
    clearInterval(this.#ticker);
    this.#ticker = undefined;
    this.#draw(this.#heldError ? errorLines(this.#heldError) : []);
    this.#heldError = undefined;
  }

  /** The lines that an event leaves for good. */
  #linesFor(event: TurnEvent): Line[] {
    switch (event.type) {
      case 'TurnStarted':
        this.#context.startedAt = event.at;
        return startLines(event);
      case 'AgentMessage':
        this.#lastMessage = event.text;
        return messageLines(event.text);
      case 'Reasoning':
        return reasoningLines(event.text);
      case 'ToolCallBegin':
        return this.#screen.interactive ? [] : callBeginLines(callTitle(event));
      case 'ToolCallEnd':
        return callEndLines(this.#progress.titleOf(event), event);
      case 'ApprovalRequested':
        return requestLines(event);
      case 'ApprovalResolved':
        return resolutionLines(event);
      case 'EscalationAttempt':
        return escalationLines(event);
      case 'PlanUpdated':
        return planLines(event);
      case 'AgentSpawned':
        return agentLines(event);
      case 'StreamError':
        // A WebSocket that has gone stale reconnects once as a matter of course.
        return event.transport === 'websocket' && event.attempt === 1 ? [] : retryLines(event);
      case 'UserMessage':
        return steeringLines(event.text);
      case 'ContextCompacted':
        return compactionLines(event);
      case 'Warning':
        return warningLines(event.message);
      case 'TurnDiff':
        this.#context.diff = event;
        return [];
      case 'Error':
        this.#heldError = event.error;
        return [];
      default:
        return [];
    }
  }

  #finish(envelope: Envelope): void {
    const completed = envelope.type === 'TurnComplete' ? envelope : undefined;
    if (completed?.error) this.#heldError = undefined;
    this.close();
    const asJson = completed?.output === undefined ? undefined : jsonLine(completed.output);
    const answer = completed?.error ? undefined : (asJson ?? completed?.lastAgentMessage);
    const alreadyShown = this.#sharedOutput && completed?.lastAgentMessage === this.#lastMessage;
    if (answer && !alreadyShown) this.#stdout.write(plainText(answer).replace(/\n?$/, '\n'));
    this.#draw(summaryLines(envelope, this.#context));
  }

  #draw(lines: Line[]): void {
    this.#screen.draw(lines, this.#ticker ? this.#progress.lines(Date.now()) : []);
  }
}

/** Whether both end up in one terminal or, as after `2>&1`, in one pipe or file. */
function sameDestination(...streams: NodeJS.WriteStream[]): boolean {
  const [first, second] = streams.map(identityOf);
  return first && second ? first === second : streams.every((stream) => stream.isTTY);
}

function identityOf(stream: NodeJS.WriteStream): string | undefined {
  if (!('fd' in stream) || typeof stream.fd !== 'number') return undefined;
  const { dev, ino } = fstatSync(stream.fd, { bigint: true });
  return ino === 0n ? undefined : `${dev}:${ino}`;
}

const FRAME_MS = 80;
const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';

interface RunningCall {
  title: string;
  since: number;
  output: string;
}

/** What is under way and may yet change. Deltas show only here, so a lost or voided one leaves no trace. */
class Progress {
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
