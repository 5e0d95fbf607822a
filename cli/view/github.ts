import { appendFileSync } from 'node:fs';
import { describeError } from '../../protocol/errors.ts';
import { isEnvelope, type Envelope, type TurnEvent } from '../../protocol/events.ts';
import { escapeWorkflowCommands, plainText, workflowCommand } from './escape.ts';
import { messageLines } from './events.ts';
import { layOut, type Line } from './screen.ts';
import { summaryLines, type SummaryContext } from './summary.ts';
import type { View, ViewOptions } from './view.ts';

/** Views write whole lines, so each write can be escaped by itself. */
const escapedStream = (stream: NodeJS.WriteStream) =>
  Object.create(stream, {
    isTTY: { value: false },
    write: { value: (text: string) => stream.write(escapeWorkflowCommands(text)) },
  }) as NodeJS.WriteStream;

/** Another view, made fit for a GitHub Actions log. Its own commands go to stderr, so that stdout can be captured. */
export class GitHubView implements View {
  readonly #options: ViewOptions;
  readonly #inner: View;
  readonly #context: SummaryContext = {};
  #inGroup = false;

  constructor(options: ViewOptions, createInner: (options: ViewOptions) => View) {
    this.#options = options;
    this.#inner = createInner({
      ...options,
      stdout: escapedStream(options.stdout),
      stderr: escapedStream(options.stderr),
    });
  }

  event(event: TurnEvent): void {
    if (isEnvelope(event)) return this.#finish(event);
    if (event.type === 'TurnDiff') this.#context.diff = event;
    if (event.type === 'TurnStarted') {
      this.#context.startedAt = event.at;
      this.#inGroup = !this.#options.json;
      if (this.#inGroup) this.#options.stderr.write(workflowCommand('group', `Steps of turn ${event.turnId}`));
    }
    this.#inner.event(event);
  }

  notice(text: string): void {
    this.#inner.notice(text);
  }

  close(): void {
    this.#endGroup();
    this.#inner.close();
  }

  #finish(envelope: Envelope): void {
    const { stderr, env } = this.#options;
    this.#endGroup();
    this.#inner.event(envelope);
    const error = envelope.type === 'TurnComplete' && envelope.error;
    if (error) stderr.write(workflowCommand('error', `${error.code}: ${error.message}`));
    try {
      if (env.GITHUB_STEP_SUMMARY) appendFileSync(env.GITHUB_STEP_SUMMARY, stepSummary(envelope, this.#context));
    } catch (cause) {
      // The exit code is the turn's, whatever becomes of its summary.
      this.notice(`Could not write the step summary: ${describeError(cause)}`);
    }
  }

  #endGroup(): void {
    if (this.#inGroup) this.#options.stderr.write(workflowCommand('endgroup'));
    this.#inGroup = false;
  }
}

/** Three such blocks stay under the 1 MiB past which GitHub drops a step's summary. */
const BLOCK_CHARACTERS = 60_000;
const PAGE = { columns: 110, colour: false };

/** Markdown in which all that is not pawl's own wording is inside a code block. */
export function stepSummary(envelope: Envelope, context: SummaryContext): string {
  const answer = envelope.type === 'TurnComplete' ? envelope.lastAgentMessage : null;
  const status = envelope.type === 'TurnAborted' ? 'aborted' : envelope.error ? 'failed' : 'completed';
  const diff = context.diff?.diff;
  const parts = [
    `### pawl: turn ${status}`,
    codeBlock('text', laidOut([{ text: `Turn ${envelope.turnId}`, fit: 'exact' }, ...summaryLines(envelope, context)])),
    answer && `#### Final message\n\n${codeBlock('text', laidOut(messageLines(cut(answer))))}`,
    diff && `<details><summary>Diff</summary>\n\n${codeBlock('diff', diff)}\n\n</details>`,
  ];
  return `\n${parts.filter(Boolean).join('\n\n')}\n`;
}

const laidOut = (lines: Line[]) => lines.flatMap((line) => layOut(line, PAGE)).join('\n');

const cut = (text: string) =>
  text.length > BLOCK_CHARACTERS ? `${text.slice(0, BLOCK_CHARACTERS)}\n[The rest is cut.]` : text;

function codeBlock(language: string, text: string): string {
  // Renderers cap the length of a fence, so a very long run of backticks is broken up instead of being outdone.
  const body = plainText(cut(text)).replace(/`{40}(?=`)/g, '$& ');
  const longestRun = (body.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = '`'.repeat(longestRun + 1);
  return `${fence}${language}\n${body.replace(/^\n+/, '').trimEnd()}\n${fence}`;
}
