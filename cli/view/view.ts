import type { TurnEvent } from '../../protocol/events.ts';
import { jsonLine, plainText } from './escape.ts';

export interface View {
  event(event: TurnEvent): void;
  /** A line from the CLI itself, always on stderr. */
  notice(text: string): void;
  /** Ends timers and restores the terminal. */
  close(): void;
}

export interface ViewOptions {
  json: boolean;
  stdout: NodeJS.WriteStream;
  stderr: NodeJS.WriteStream;
  env: NodeJS.ProcessEnv;
}

export function jsonView({ stdout, stderr }: ViewOptions): View {
  return {
    event: (event) => void stdout.write(jsonLine(event)),
    notice: (text) => void stderr.write(`${plainText(text)}\n`),
    close() {},
  };
}
