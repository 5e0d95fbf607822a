import type { Message } from '../../ledger/index.ts';

/** The way to one receiver. */
export interface Transport {
  /** Throws unless the receiver has taken the message. */
  send(message: Message, signal: AbortSignal): Promise<void>;
  close(): Promise<void>;
}
