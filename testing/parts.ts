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
