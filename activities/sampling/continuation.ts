import { isDeepStrictEqual } from 'node:util';
import type { ModelItem, PromptItem } from '../../protocol/items.ts';
import { responsesBody } from './wires/responses.ts';
import type { Prompt } from './wires/wire.ts';

type Body = ReturnType<typeof responsesBody>;

const settingsOf = (body: Body) => JSON.stringify({ ...body, input: undefined });

/** What the provider remembers on a socket: the last request and its response. It copies no item of the request. */
export class Continuation {
  readonly #responseId: string;
  readonly #settings: string;
  readonly #asked: PromptItem[];
  readonly #answerFrom: number;
  /** The response's items as the next request would spell them. */
  readonly #answer: unknown[];

  constructor(prompt: Prompt, body: Body, responseId: string, answer: ModelItem[]) {
    this.#responseId = responseId;
    this.#settings = settingsOf(body);
    this.#asked = [...prompt.items];
    this.#answerFrom = body.input.length;
    this.#answer = responsesBody({ ...prompt, items: [...prompt.items, ...answer] }).input.slice(this.#answerFrom);
  }

  /** The body with only its new items, if all the rest is what the provider remembers. */
  shorten({ items }: Prompt, body: Body): object | undefined {
    const known = this.#answerFrom + this.#answer.length;
    const continues =
      body.input.length > known &&
      settingsOf(body) === this.#settings &&
      this.#asked.every((item, index) => item === items[index] || isDeepStrictEqual(item, items[index])) &&
      isDeepStrictEqual(body.input.slice(this.#answerFrom, known), this.#answer);
    return continues ? { ...body, previous_response_id: this.#responseId, input: body.input.slice(known) } : undefined;
  }
}
