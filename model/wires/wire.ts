import type { z } from 'zod';
import type { Usage } from '../../protocol/events.ts';
import {
  parseJsonObject,
  type ModelItem,
  type Optional,
  type Prefix,
  type PromptItem,
  type ToolCall,
} from '../../protocol/items.ts';
import { isObject } from '../../protocol/json.ts';
import type { JsonSchema } from '../../protocol/output-schema.ts';
import type { ReasoningEffort } from '../../protocol/request.ts';
import { describeIssues } from '../../protocol/validation.ts';
import type { ModelTraits } from '../catalog.ts';
import { reported, unreadable, type ResponseHeaders } from '../errors.ts';
import type { Frame } from '../http.ts';

export interface Prompt extends Omit<Prefix, 'type'> {
  model: string;
  /** Groups the requests that share a prefix. */
  cacheKey: string;
  /** Only native fields that this provider and model wrote are left on them. */
  items: PromptItem[];
  reasoningEffort?: ReasoningEffort;
  /** The operator's limit. */
  maxOutputTokens?: number;
  traits?: ModelTraits;
  /** The provider's cache is to outlast a long wait. */
  cacheTtl?: '5m' | '1h';
  /** What this provider is known to refuse. */
  omits?: Optional[];
  extraBody?: Record<string, unknown>;
  /** A hint for wires that can take one. The items already ask for it, and the answer is validated either way. */
  outputSchema?: JsonSchema;
  /** The tools stay listed, so that the prefix is the same, but the answer must be text. */
  forbidsCalls?: boolean;
}

export interface Completion {
  usage: Usage;
  /** The output limit ended the response, so it is no final answer. */
  cut: boolean;
}

/** Reads one response. It throws a `TransportFailure` for an error or a frame that it cannot read. */
export interface Reader {
  /** Returns any new text of the agent's message. */
  read(frame: Frame): string | undefined;
  /** The items that are whole so far, also a message whose text was streamed. A call with no id is given one. */
  readonly items: ModelItem[];
  /** What the provider has reported so far, also of a response that then breaks. */
  readonly usage?: Usage;
  /** Set by the terminal event, which alone proves success. */
  readonly completion: Completion | undefined;
}

/** How one provider API spells a request and a response. */
export interface Wire {
  /** Appended to the provider's `base_url`. */
  path: string;
  headers(key: string | undefined): Record<string, string>;
  body(prompt: Prompt): object;
  /** `origin` marks the native fields of what it reads. */
  reader(origin: string): Reader;
}

export const bearer: Wire['headers'] = (key): Record<string, string> => (key ? { authorization: `Bearer ${key}` } : {});

type Fields = Record<string, unknown>;

function merged(base: Fields, extra: Fields): Fields {
  const fields = Object.entries(extra).map(([name, value]) => {
    const own = base[name];
    return [name, isObject(own) && isObject(value) ? merged(own, value) : value] as const;
  });
  return { ...base, ...Object.fromEntries(fields) };
}

/** A wire's body less the fields that were refused, and with the operator's `extra_body`. */
export function finalBody<Body extends Fields>(body: Body, omits: Optional[] = [], extraBody: Fields = {}): Body {
  const present = (fields: Fields, path: string): Fields =>
    Object.fromEntries(
      Object.entries(fields)
        .filter(([name, value]) => value !== undefined && !omits.includes(`${path}${name}` as Optional))
        .map(([name, value]) => [name, !path && isObject(value) ? present(value, `${name}.`) : value]),
    );
  return merged(present(body, ''), extraBody) as Body;
}

/** Claude's mark of how far a prompt is to be cached. */
export function cacheMark({ cacheTtl, omits = [] }: Prompt) {
  if (omits.includes('cache_control')) return undefined;
  const isLong = cacheTtl === '1h' && !omits.includes('cache_control.ttl');
  return { type: 'ephemeral' as const, ...(isLong && { ttl: cacheTtl }) };
}

/** Throws for an error, which may be flat, nested under `error`, named only by the stream, or have no type. */
export function parseEvent({ data, name }: Frame): Record<string, unknown> {
  const event = parseJsonObject(data);
  if (!event) throw unreadable(`a frame is not a JSON object: ${data}`);
  const isUntyped = !(event.type ?? name) && event.message && event.code;
  if ([event.type, event.object, name].includes('error') || event.error || isUntyped) throw reported(event);
  return event;
}

export function expectShape<Shape>(schema: z.ZodType<Shape>, value: unknown): Shape {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw unreadable(`a frame has the wrong shape: ${describeIssues(parsed.error)}`);
  return parsed.data;
}

/** Providers refuse a whole conversation over one call whose arguments are not a JSON object. */
export function jsonArguments({ payload, arguments: text }: ToolCall): string {
  if (payload === 'freeform') return JSON.stringify({ input: text });
  if (!text.trim()) return '{}';
  return parseJsonObject(text) ? text : JSON.stringify({ invalid_arguments: text });
}

const MAX_ITEMS = 1000;

/** The response to one request, as far as it has come, over either transport. */
export class Reading {
  headers: ResponseHeaders | undefined;
  lastFrame: Frame | undefined;
  readonly #newReader: () => Reader;
  readonly #onText: (text: string) => void;
  #reader: Reader;
  #hasText = false;

  constructor(newReader: () => Reader, onText: (text: string) => void) {
    this.#newReader = newReader;
    this.#onText = onText;
    this.#reader = newReader();
  }

  get items(): Reader['items'] {
    return this.#reader.items;
  }

  get usage(): Reader['usage'] {
    return this.#reader.usage;
  }

  /** Nothing was shown or delivered, so the request can be sent again unnoticed. */
  get isEmpty(): boolean {
    return !this.#hasText && !this.items.length;
  }

  /** Reads a response from its start, up to its terminal event. */
  async read(frames: AsyncIterable<Frame>): Promise<Completion> {
    const reader = (this.#reader = this.#newReader());
    for await (const frame of frames) {
      this.lastFrame = frame;
      const text = reader.read(frame);
      if (text) {
        this.#hasText = true;
        this.#onText(text);
      }
      if (reader.items.length > MAX_ITEMS) {
        reader.items.length = 0;
        throw unreadable(`it has over ${MAX_ITEMS} items`);
      }
      if (reader.completion) return reader.completion;
    }
    throw unreadable('the stream ended before its terminal event');
  }
}
