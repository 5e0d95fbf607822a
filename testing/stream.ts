import { setTimeout as sleep } from 'node:timers/promises';
import { noUsage, type Usage } from '../protocol/events.ts';
import { BYTES_PER_TOKEN } from '../protocol/text.ts';
import type { Part } from './parts.ts';
import type { StreamedReply } from './replies.ts';
import type { Encoder, Frame } from './wire.ts';

const MOST_DELTAS = 200;
const SHORTEST_DELTA = 8;

/** A reply's frames, each batch when it is due. Only an ending that the provider announces has frames. */
export async function* framesOf(
  reply: StreamedReply,
  encoder: Encoder,
  requestBytes: number,
  signal: AbortSignal,
): AsyncGenerator<Frame[]> {
  yield encoder.open();
  for (const part of reply.parts) {
    if (part.type === 'pause') {
      await sleep(part.ms, undefined, { signal });
      continue;
    }
    yield encoder.begin(part);
    for (const delta of deltasOf(part.text)) {
      if (reply.paceMs) await sleep(reply.paceMs, undefined, { signal });
      yield encoder.delta(part, delta);
    }
    if (!part.partial) yield encoder.finish(part);
  }
  const { ending } = reply;
  if (ending.type === 'completed' || ending.type === 'outputLimit' || ending.type === 'failed') {
    yield encoder.close(ending, { ...estimateUsage(requestBytes, reply.parts), ...reply.usage });
  }
}

/** Cuts between characters. A long text gets long deltas, so that megabytes stay cheap. */
function deltasOf(text: string): string[] {
  const size = Math.max(SHORTEST_DELTA, Math.ceil(text.length / MOST_DELTAS));
  const deltas = [];
  for (let start = 0, end = size; start < text.length; start = end, end += size) {
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++;
    deltas.push(text.slice(start, end));
  }
  return deltas;
}

function estimateUsage(requestBytes: number, parts: Part[]): Usage {
  const usage = { ...noUsage, inputTokens: Math.ceil(requestBytes / BYTES_PER_TOKEN) };
  for (const part of parts) {
    const tokens = part.type === 'pause' ? 0 : Math.ceil(Buffer.byteLength(part.text) / BYTES_PER_TOKEN);
    usage.outputTokens += tokens;
    if (part.type === 'reasoning') usage.reasoningTokens += tokens;
  }
  return usage;
}
