import { fstatSync } from 'node:fs';
import type { TurnError } from '../../protocol/errors.ts';
import { isEnvelope, type Envelope, type TurnEvent } from '../../protocol/events.ts';
import { escalationLines, requestLines, resolutionLines } from './approvals.ts';
import { callBeginLines, callEndLines, callTitle } from './calls.ts';
import { jsonLine } from './json-view.ts';
import type { Line } from './line.ts';
import {
  agentLines,
  compactionLines,
  planLines,
  steeringLines,
  messageLines,
  reasoningLines,
  retryLines,
  startLines,
  warningLines,
} from './messages.ts';
import { plainText } from './plain-text.ts';
import { FRAME_MS, Progress } from './progress.ts';
import { Screen } from './screen.ts';
import { errorLines, summaryLines, type TurnFacts } from './summary.ts';
import type { View, ViewOptions } from './view.ts';

/** One turn for a person to read: progress on stderr, and the final answer on stdout. */
export class HumanView implements View {
  readonly #stdout: NodeJS.WriteStream;
  readonly #sharedOutput: boolean;
  readonly #screen: Screen;
  readonly #progress = new Progress();
  readonly #facts: TurnFacts = {};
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
        this.#facts.startedAt = event.at;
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
        this.#facts.diff = event;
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
    this.#draw(summaryLines(envelope, this.#facts));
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
