import { Runtime } from '@temporalio/worker';

/**
 * Unless told otherwise, Temporal's runtime stops every worker of the process on a signal, which would leave running
 * tools no grace. This calls `react` on those signals, after the program's own listeners. Returns the way to undo it.
 */
export function onTemporalShutdown(react: () => void): () => void {
  const { shutdownSignals } = Runtime.instance().options;
  const stopListening = () => shutdownSignals.forEach((signal) => process.off(signal, listener));
  const listener = () => (stopListening(), queueMicrotask(react));
  for (const signal of shutdownSignals) process.on(signal, listener);
  return stopListening;
}
