import type { Store } from '../../store/index.ts';
import { ownsStep, type Attempt } from './step.ts';

const FLUSH_MS = 50;

/** Passes the agent's text to followers while it streams, a few writes a second however small its pieces. */
export function liveText(store: Store, attempt: Attempt) {
  const redactor = store.secrets.stream();
  let pending = '';
  let timer: NodeJS.Timeout | undefined;
  let writing: Promise<unknown> = Promise.resolve();

  function flush() {
    clearTimeout(timer);
    timer = undefined;
    // Half of a surrogate pair waits for its other half.
    const text = pending.replace(/[\ud800-\udbff]$/, '');
    pending = pending.slice(text.length);
    if (!text) return;
    const write = () =>
      store.update(
        attempt.turnId,
        (tx) => ownsStep(tx.turn, attempt) && tx.emitDelta({ type: 'AgentMessageDelta', text }),
      );
    // Deltas are best-effort: the whole message follows.
    writing = writing.then(write).catch(() => {});
  }

  return {
    push(text: string): void {
      pending += redactor.push(text);
      timer ??= setTimeout(flush, FLUSH_MS);
    },
    /** Drops what is still unsent, so that no delta follows its message. */
    async end(): Promise<void> {
      clearTimeout(timer);
      await writing;
    },
  };
}
