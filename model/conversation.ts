import { LRUCache } from 'lru-cache';
import type { Carried, Item, Optional, Prefix, PromptItem, ToolOutput } from '../protocol/items.ts';
import { BYTES_PER_TOKEN } from '../protocol/text.ts';

const CACHE_CHARACTERS = 128 * 1024 * 1024;
const CACHE_IDLE_MS = 10 * 60_000;

/** A thread's rollout, folded into what the model is to see next. */
export class Conversation {
  prefix: Prefix | undefined;
  /** The position of the rollout's next item. */
  length: number;
  characters = 0;
  /** The provider's last count, plus an estimate of what came after it. */
  tokens = 0;
  /** Of the text alone, since what an image counts for varies too much. */
  estimate = 0;
  #items: PromptItem[] = [];
  #refused: Carried['refused'] = [];
  #callOrder = new Map<string, number>();
  #nativeFrom = 0;

  /** `from` is 0, or the position of a compaction that carries what came before it. */
  constructor(from = 0) {
    this.length = from;
  }

  add(item: Item): void {
    this.length++;
    switch (item.type) {
      case 'contextSize':
        this.tokens = item.tokens;
        break;
      case 'prefix':
        this.#grow(estimateTokens(item) - (this.prefix ? estimateTokens(this.prefix) : 0));
        this.prefix = item;
        // Signatures cover the prefix too, so a new one voids them.
        this.#nativeFrom = this.#items.length;
        break;
      case 'reasoningDropped':
        this.#nativeFrom = this.#items.length;
        break;
      case 'imagesDropped':
        this.#dropImages(item.which, item.why);
        break;
      case 'optionDropped':
        this.#refused = [...this.#refused, { refuser: item.refuser, optional: item.optional }];
        // It may have changed the tools.
        this.#nativeFrom = item.optional.startsWith('tool ') ? this.#items.length : this.#nativeFrom;
        break;
      case 'compaction':
        if (item.carried) this.#takeOver(item.carried);
        this.#items = [];
        this.characters = this.#nativeFrom = 0;
        this.tokens = this.estimate = this.prefix ? estimateTokens(this.prefix) : 0;
        for (const kept of item.items) this.#push(kept);
        break;
      default:
        this.#push(item);
    }
  }

  get items(): readonly PromptItem[] {
    return this.#items;
  }

  get carried(): Carried {
    return { prefix: this.prefix, refused: this.#refused, callIds: [...this.#callOrder.keys()] };
  }

  /** Whether the model has said anything since the last compaction. */
  get hasSteps(): boolean {
    return this.#items.some((item) => item.type !== 'user');
  }

  hasCall(callId: string): boolean {
    return this.#callOrder.has(callId);
  }

  get environment(): string | undefined {
    return this.#items.filter((item) => item.type === 'user').findLast((item) => item.note === 'environment')?.text;
  }

  /** The items, less whatever only another provider or model would understand. */
  itemsFor(origin: string): PromptItem[] {
    return this.#items.flatMap((item, index): PromptItem | [] => {
      if (item.type === 'user' || item.type === 'output') return item;
      if (index >= this.#nativeFrom && item.native?.origin === origin) return item;
      return portable(item);
    });
  }

  refusedBy(refuser: string): Optional[] {
    return this.#refused.flatMap((refusal) => (refusal.refuser === refuser ? refusal.optional : []));
  }

  #takeOver({ prefix, refused, callIds }: Carried): void {
    this.prefix = prefix;
    this.#refused = refused;
    this.#callOrder = new Map(callIds.map((callId, index) => [callId, index]));
  }

  #dropImages(which: 'all' | 'unseen', why: string): void {
    const from = which === 'all' ? 0 : this.#items.findLastIndex(({ type }) => type !== 'user' && type !== 'output');
    this.#items = this.#items.map((item, index) => (index < from ? item : withoutImages(item, why)));
    // Signatures cover all earlier messages.
    if (which === 'all') this.#nativeFrom = this.#items.length;
  }

  #grow(tokens: number): void {
    this.tokens += tokens;
    this.estimate += tokens;
  }

  #push(item: PromptItem): void {
    this.characters += JSON.stringify(item).length;
    this.#grow(estimateTokens(item));
    this.estimate -= imageTokens(item);
    if (item.type === 'call') this.#callOrder.set(item.callId, this.#callOrder.size);
    if (item.type === 'output') this.#insertInCallOrder(item);
    else this.#items.push(item);
  }

  #insertInCallOrder(output: ToolOutput): void {
    const order = ({ callId }: ToolOutput) => this.#callOrder.get(callId) ?? 0;
    const before = this.#items.findLastIndex((item) => item.type !== 'output' || order(item) < order(output));
    this.#items.splice(before + 1, 0, output);
  }
}

/** The item, less what only the model that wrote it can read. */
export function portable(item: PromptItem): PromptItem | [] {
  if (item.type === 'user' || item.type === 'output') return item;
  return item.type === 'reasoning' ? [] : { ...item, native: undefined };
}

export function withoutImages(item: PromptItem, why: string): PromptItem {
  if (!('images' in item) || !item.images?.length) return item;
  return { ...item, images: undefined, text: `${item.text}\n[You cannot see the image that was here. ${why}]` };
}

interface Rollouts {
  /** The position from which a thread has to be read. */
  startOf(threadId: string): Promise<number>;
  read(threadId: string, from: number): Promise<Item[]>;
}

type Thread = { threadId: string; threadUid: string };

/** Keeps the threads that this worker is busy with, so that a step reads only the new items. */
export class Conversations {
  readonly #rollouts: Rollouts;
  readonly #cache = new LRUCache<string, Conversation>({
    maxSize: CACHE_CHARACTERS,
    ttl: CACHE_IDLE_MS,
    ttlAutopurge: true,
  });

  constructor(rollouts: Rollouts) {
    this.#rollouts = rollouts;
  }

  async of({ threadId, threadUid }: Thread): Promise<Conversation> {
    const conversation = this.#cache.get(threadUid) ?? new Conversation(await this.#rollouts.startOf(threadId));
    const from = conversation.length;
    const items = await this.#rollouts.read(threadId, from);
    // Another attempt may have folded some of them in while this one was reading.
    for (const item of items.slice(conversation.length - from)) conversation.add(item);
    // The cache measures an entry only when its value changes.
    this.#cache.delete(threadUid);
    this.#cache.set(threadUid, conversation, { size: conversation.characters + 1 });
    return conversation;
  }

  forget({ threadUid }: Thread): void {
    this.#cache.delete(threadUid);
  }
}

const TOKENS_AN_IMAGE = 1600;
const TOKENS_AN_ITEM = 8;

const imageTokens = (item: PromptItem | Prefix) =>
  item.type === 'user' || item.type === 'output' ? (item.images?.length ?? 0) * TOKENS_AN_IMAGE : 0;

/** For what no provider has counted yet. */
export function estimateTokens(...items: (PromptItem | Prefix)[]): number {
  return items.reduce((total, item) => {
    const text = item.type === 'prefix' ? JSON.stringify(item) : item.type === 'call' ? item.arguments : item.text;
    return total + Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN) + imageTokens(item) + TOKENS_AN_ITEM;
  }, 0);
}
