// The words of a script: the parts that a model writes, and the replies and faults that carry them.

import type { Usage } from '../protocol/events.ts';

/** Something that the model writes. A `partial` one is begun and streamed, but never finished. */
export type OutputPart = { text: string; partial?: true } & (
  | { type: 'message' }
  | { type: 'reasoning'; opaque: string }
  | { type: 'call'; callId: string; name: string; freeform: boolean }
);

export type Part = OutputPart | { type: 'pause'; ms: number };

export function say(text: string): OutputPart {
  return { type: 'message', text };
}

/** `opaque` stands for the provider's encrypted reasoning, which a client must send back untouched. */
export function think(summary: string, opaque = 'opaque-reasoning'): OutputPart {
  return { type: 'reasoning', text: summary, opaque };
}

/** Text is sent as it is, so a script can play a model that writes broken JSON. */
export function callTool(callId: string, name: string, args: object | string): OutputPart {
  return { type: 'call', callId, name, freeform: false, text: typeof args === 'string' ? args : JSON.stringify(args) };
}

export function callFreeform(callId: string, name: string, text: string): OutputPart {
  return { type: 'call', callId, name, freeform: true, text };
}

/** `options` are the other arguments of `exec_command`, such as `timeout_ms`. */
export function exec(callId: string, cmd: string, options: Record<string, unknown> = {}): OutputPart {
  return callTool(callId, 'exec_command', { cmd, ...options });
}

/** A function call of `apply_patch`, with the Begin and End lines added. */
export function patch(callId: string, ...lines: string[]): OutputPart {
  return callTool(callId, 'apply_patch', { input: ['*** Begin Patch', ...lines, '*** End Patch'].join('\n') });
}

export function pause(ms: number): Part {
  return { type: 'pause', ms };
}

export function partial(part: OutputPart): OutputPart {
  return { ...part, partial: true };
}

/** An error as a provider words it. Further fields, such as `resets_at`, are sent along. */
export interface ProviderError {
  message?: string;
  code?: string | number;
  type?: string;
  [field: string]: unknown;
}

/** The endings that the provider announces with a terminal event. */
export type FinishReason = { type: 'completed' } | { type: 'outputLimit' } | { type: 'failed'; error: ProviderError };

type Ending = FinishReason | { type: 'cut' } | { type: 'endEarly' } | { type: 'stall' };

type ResponseHeaders = Record<string, string>;

export interface StreamedReply {
  type: 'stream';
  parts: Part[];
  ending: Ending;
  headers?: ResponseHeaders;
  usage?: Partial<Usage>;
  paceMs?: number;
}

/** What the model does about one request. Plain data, which belongs to no wire format. */
export type Reply =
  | StreamedReply
  | { type: 'status'; status: number; error: ProviderError | string; headers?: ResponseHeaders }
  | { type: 'raw'; text: string; headers?: ResponseHeaders }
  | { type: 'silence'; headers?: ResponseHeaders };

const streamed = (parts: Part[], ending: Ending): StreamedReply => ({ type: 'stream', parts, ending });

export function reply(...parts: Part[]): StreamedReply {
  return streamed(parts, { type: 'completed' });
}

export const fault = {
  /** The client reads the parts, and then the socket is reset. */
  cut: (...parts: Part[]) => streamed(parts, { type: 'cut' }),
  /** The body ends cleanly, but with no terminal event. */
  endEarly: (...parts: Part[]) => streamed(parts, { type: 'endEarly' }),
  /** After the parts, nothing until the client hangs up. */
  stall: (...parts: Part[]) => streamed(parts, { type: 'stall' }),
  /** The output limit is reached. Partial parts are reported as incomplete. */
  outputLimit: (...parts: Part[]) => streamed(parts, { type: 'outputLimit' }),
  /** An error inside an HTTP 200, after the parts. */
  inStream: (error: ProviderError, ...parts: Part[]) => streamed(parts, { type: 'failed', error }),
  /** Not even headers, until the client hangs up. */
  silence: (): Reply => ({ type: 'silence' }),
  /** An HTTP error. Text is sent as the whole body. */
  status: (status: number, error: ProviderError | string = {}, headers?: ResponseHeaders): Reply => ({
    type: 'status',
    status,
    error,
    headers,
  }),
  /** An HTTP 200 with exactly this body. */
  raw: (sseText: string): Reply => ({ type: 'raw', text: sseText }),
};

/** Counts that are left out stay estimates, at about 4 bytes a token. */
export function withUsage(base: StreamedReply, usage: Partial<Usage>): StreamedReply {
  return { ...base, usage: { ...base.usage, ...usage } };
}

export function withHeaders<Kind extends Reply>(base: Kind, headers: ResponseHeaders): Kind {
  return { ...base, headers: { ...base.headers, ...headers } };
}

/** Waits before each delta, so that a person can watch the reply stream. */
export function withPace(base: StreamedReply, msPerDelta: number): StreamedReply {
  return { ...base, paceMs: msPerDelta };
}
