// What the three APIs share: the interface of a wire, reading a request's content, and streaming a reply.

import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { noUsage, type Usage } from '../../protocol/events.ts';
import { BYTES_PER_TOKEN } from '../../protocol/text.ts';
import type { FinishReason, OutputPart, Part, ProviderError, StreamedReply } from '../replies.ts';
import type { Content, Item, ModelRequest } from '../request.ts';

/** One JSON event of a stream. */
export interface Frame {
  type: string;
  [field: string]: unknown;
}

/** Turns one reply into frames. `delta` and `finish` concern the part last begun. */
export interface Encoder {
  /** `usage` is what the script set, for an API that reports the input at once. */
  open(usage?: Partial<Usage>): Frame[];
  begin(part: OutputPart): Frame[];
  delta(part: OutputPart, text: string): Frame[];
  finish(part: OutputPart): Frame[];
  close(ending: FinishReason, usage: Usage): Frame[];
}

/** All that differs between providers' APIs. */
export interface Wire {
  path: string;
  /** Throws if the body is not a request of this API. */
  readItems(body: unknown): Item[];
  encoder(request: ModelRequest): Encoder;
  /** For an API whose server-sent events are not the frame itself, named by its type. */
  eventText?: (frame: Frame) => string;
  errorBody(error: ProviderError, status?: number): unknown;
}

/** A freeform call's text, for an API that has only function calls. */
export const functionArguments = ({ text }: OutputPart) => JSON.stringify({ input: text });

export const openAiErrorBody = (error: ProviderError) => ({ error: { param: null, code: null, ...error } });

const imageUrl = z
  .string()
  .regex(/^data:[\w/]+;base64,/, 'must be a data URL')
  .transform((url) => ({
    mediaType: url.slice('data:'.length, url.indexOf(';')),
    data: url.slice(url.indexOf(',') + 1),
  }));

/** An image, as each of the three APIs spells it. */
const imageBlock = z.union([
  z.object({ image_url: imageUrl }).transform((block) => block.image_url),
  z.object({ image_url: z.object({ url: imageUrl }) }).transform((block) => block.image_url.url),
  z
    .object({ source: z.object({ media_type: z.string(), data: z.string() }) })
    .transform(({ source }) => ({ mediaType: source.media_type, data: source.data })),
]);

const blockSchema = z.looseObject({ type: z.string(), text: z.string().optional() });

/** A block that is not text shows in the text as `[its type]`. */
export function contentOf(blocks: z.output<typeof blockSchema>[]): Content {
  const images = blocks.flatMap((block) => (block.text === undefined && imageBlock.safeParse(block).data) || []);
  return { text: blocks.map((block) => block.text ?? `[${block.type}]`).join('\n'), ...(images.length && { images }) };
}

export const contentSchema = z.union([
  z.string().transform((text): Content => ({ text })),
  z.array(blockSchema).transform(contentOf),
]);

export function readOrThrow<Shape>(schema: z.ZodType<Shape>, body: unknown): Shape {
  const parsed = schema.safeParse(body);
  if (!parsed.success) throw new Error(z.prettifyError(parsed.error));
  return parsed.data;
}

const MOST_DELTAS = 200;
const SHORTEST_DELTA = 8;

/** A reply's frames, each batch when it is due. Only an ending that the provider announces has frames. */
export async function* framesOf(
  reply: StreamedReply,
  encoder: Encoder,
  requestBytes: number,
  signal: AbortSignal,
): AsyncGenerator<Frame[]> {
  yield encoder.open(reply.usage);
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
