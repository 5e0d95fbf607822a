import { appendFileSync } from 'node:fs';
import { describeError } from '../../protocol/errors.ts';
import { isEnvelope, type Envelope, type TurnEvent } from '../../protocol/events.ts';
import { defuse, workflowCommand } from './github-commands.ts';
import { stepSummary } from './github-summary.ts';
import type { TurnFacts } from './summary.ts';
import type { View, ViewOptions } from './view.ts';

/** Views write whole lines, so each write can be defused by itself. */
const guarded = (stream: NodeJS.WriteStream) =>
  Object.create(stream, {
    isTTY: { value: false },
    write: { value: (text: string) => stream.write(defuse(text)) },
  }) as NodeJS.WriteStream;

/** Another view, made fit for a GitHub Actions log. Its own commands go to stderr, so that stdout can be captured. */
export class GitHubView implements View {
  readonly #options: ViewOptions;
  readonly #inner: View;
  readonly #facts: TurnFacts = {};
  #inGroup = false;

  constructor(options: ViewOptions, createInner: (options: ViewOptions) => View) {
    this.#options = options;
    this.#inner = createInner({ ...options, stdout: guarded(options.stdout), stderr: guarded(options.stderr) });
  }

  event(event: TurnEvent): void {
    if (isEnvelope(event)) return this.#finish(event);
    if (event.type === 'TurnDiff') this.#facts.diff = event;
    if (event.type === 'TurnStarted') {
      this.#facts.startedAt = event.at;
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
      if (env.GITHUB_STEP_SUMMARY) appendFileSync(env.GITHUB_STEP_SUMMARY, stepSummary(envelope, this.#facts));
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
