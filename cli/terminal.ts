import { Secrets } from '../protocol/secrets.ts';
import { plainText } from './view/plain-text.ts';

/** The keys that this process has come to know. */
export const secrets = new Secrets();

export const warn = (text: string) => void process.stderr.write(`${plainText(text)}\n`);

/** Calls `first` on SIGINT or SIGTERM, and exits at once on a second one. Returns a function that undoes this. */
export function onStopSignal(first: () => void): () => void {
  const signals = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
  let firstAt: number | undefined;
  const listener = () => {
    if (firstAt === undefined) {
      firstAt = performance.now();
      first();
    }
    // npm and CI runners pass on a signal that the terminal has already sent to the whole group.
    if (performance.now() - firstAt > 1000) process.exit(130);
  };
  for (const signal of signals) process.on(signal, listener);
  return () => signals.forEach((signal) => process.off(signal, listener));
}
