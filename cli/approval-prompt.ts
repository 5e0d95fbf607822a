import { userInfo } from 'node:os';
import { createInterface } from 'node:readline';
import type { Decision } from '../protocol/approvals.ts';
import { describeError } from '../protocol/errors.ts';
import type { EventOf, TurnEvent } from '../protocol/events.ts';
import type { Session } from './session.ts';

/** A line that comes sooner was typed before the question showed, and is no answer to it. */
const TYPE_AHEAD_MS = 200;

export function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // Containers often run as an id that has no name.
    return `uid ${process.getuid?.()}`;
  }
}

export function parseAnswer(line: string): Pick<Decision, 'decision' | 'reason' | 'forThread'> | undefined {
  const [, word = '', reason] = /^\s*(\w+)[\s,:]*(.+)?$/.exec(line) ?? [];
  if (/^no?$/i.test(word)) return { decision: 'deny', reason };
  if (reason) return undefined;
  if (/^y(es)?$/i.test(word)) return { decision: 'approve' };
  return /^a(lways)?$/i.test(word) ? { decision: 'approve', forThread: true } : undefined;
}

/** Asks at the terminal about a turn's approval requests, one at a time. An answer from elsewhere withdraws the question. */
export class ApprovalPrompt {
  readonly #session: Session;
  readonly #pending: EventOf<'ApprovalRequested'>[] = [];
  #askedAt: number | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  event(event: TurnEvent): void {
    const [asked] = this.#pending;
    if (event.type === 'ApprovalRequested' && event.reviewer === 'user') this.#pending.push(event);
    if (event.type === 'ApprovalResolved') {
      const index = this.#pending.findIndex(({ approvalId }) => approvalId === event.approvalId);
      if (index >= 0) this.#pending.splice(index, 1);
    }
    if (this.#pending[0] !== asked) this.#ask();
  }

  #ask(): void {
    const [request] = this.#pending;
    if (!request) return;
    // The terminal keeps its own line editing, so that Ctrl-C is still a signal.
    if (this.#askedAt === undefined)
      createInterface({ input: process.stdin, terminal: false }).on('line', (line) => this.#answer(line));
    this.#askedAt = performance.now();
    this.#session.view.notice(`Approve ${request.approvalId}? [y]es, [a]lways in this thread, or [n]o and a reason:`);
  }

  #answer(line: string): void {
    const { gateway, view } = this.#session;
    const [request] = this.#pending;
    if (!request || performance.now() - (this.#askedAt ?? 0) < TYPE_AHEAD_MS) return;
    const answer = parseAnswer(line);
    if (!answer) return this.#ask();
    gateway
      .decide(request.turnId, { ...answer, approvalId: request.approvalId, by: userName() })
      .catch((error: unknown) => view.notice(describeError(error)));
  }
}
