import type { TurnEvent } from '../../protocol/events.ts';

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
