import { setTimeout as sleep } from 'node:timers/promises';
import { Secrets } from '../protocol/secrets.ts';
import { escapeWorkflowCommands, isGitHubActions, jsonLine, plainText } from './view/escape.ts';

/** The keys that this process has come to know. */
export const secrets = new Secrets();

const safeLine = (text: string) =>
  `${isGitHubActions(process.env) ? escapeWorkflowCommands(plainText(text)) : plainText(text)}\n`;

export const warn = (text: string) => void process.stderr.write(safeLine(text));

export const print = (text: string) => void process.stdout.write(safeLine(text));
export const printJson = (value: unknown) => void process.stdout.write(jsonLine(value));

let stop: AbortSignal | undefined;

/** From the first call on, SIGINT, SIGTERM and SIGHUP fire this signal, and a second one exits at once. */
export const stopSignal = () => (stop ??= listenForStop());

function listenForStop(): AbortSignal {
  const controller = new AbortController();
  let firstAt: number | undefined;
  const listener = () => {
    firstAt ??= performance.now();
    // npm and CI runners pass on a signal that the terminal has already sent to the whole group.
    if (performance.now() - firstAt > 1000) process.exit(130);
    controller.abort();
  };
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, listener);
  return controller.signal;
}

const SET_UP_GRACE_MS = 3000;

/**
 * Runs work that precedes a turn, and says whether to go on. After a stop signal it gets a moment to finish, so that
 * what it started can be put away in order.
 */
export async function setUpUnlessStopped(setUp: () => Promise<void>): Promise<boolean> {
  const signal = stopSignal();
  if (signal.aborted) return false;
  const giveUpSoon = () => void setTimeout(() => process.exit(130), SET_UP_GRACE_MS);
  signal.addEventListener('abort', giveUpSoon);
  try {
    await setUp();
  } catch (error) {
    // A signal to the process group also ends the programs that the set-up was running, and that news can come first.
    await sleep(50);
    if (!signal.aborted) throw error;
  } finally {
    signal.removeEventListener('abort', giveUpSoon);
  }
  return !signal.aborted;
}
