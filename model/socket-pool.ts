import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { parseJsonObject, type ModelItem, type PromptItem } from '../protocol/items.ts';
import { readErrorBody, TransportFailure } from './errors.ts';
import type { ModelRequest } from './http.ts';
import { handshake, ModelSocket } from './websocket.ts';
import { responsesBody } from './wires/responses.ts';
import type { Completion, Prompt, Reading } from './wires/wire.ts';

/** A turn may end on another worker, and then nobody here releases its socket. */
const IDLE_MS = 5 * 60_000;
const STALE_CODES = ['previous_response_not_found', 'websocket_connection_limit_reached'];

const terminalEvent = z.object({ response: z.object({ id: z.string().min(1) }) });

type Target = Omit<ModelRequest, 'body' | 'onHeaders'>;

interface PooledSocket {
  turnId: string;
  /** The URL and headers, the key included, that the socket was opened with. */
  identity: string;
  socket: ModelSocket;
  continuation?: Continuation;
  isReleased?: boolean;
  idleTimer?: NodeJS.Timeout;
}

/** Responses over WebSocket. A turn's socket is kept after a completed response, and closed after any other. */
export class TurnSockets {
  readonly #idle = new Map<string, PooledSocket>();
  readonly #busy = new Set<PooledSocket>();

  async ask(turnId: string, target: Target, prompt: Prompt, reading: Reading): Promise<Completion> {
    const identity = JSON.stringify([target.url, target.headers]);
    const open = async () => ({ turnId, identity, socket: new ModelSocket(await handshake(target)) });
    const kept = this.#take(turnId, identity);
    try {
      return await this.#request(kept ?? (await open()), target, prompt, reading);
    } catch (error) {
      const diedUnused = kept && !reading.lastFrame && isHangUp(error);
      if (!diedUnused && !staleCodeOf(error)) throw error;
      if (!reading.isEmpty) throw asBreak(error);
    }
    try {
      return await this.#request(await open(), target, prompt, reading);
    } catch (error) {
      throw asBreak(error);
    }
  }

  /** A response in progress is left to finish. */
  release(turnId: string): void {
    this.#remove(turnId)?.socket.close();
    for (const pooled of this.#busy) if (pooled.turnId === turnId) pooled.isReleased = true;
  }

  close(): void {
    for (const turnId of this.#idle.keys()) this.release(turnId);
    for (const { socket } of this.#busy) socket.close();
  }

  async #request(pooled: PooledSocket, target: Target, prompt: Prompt, reading: Reading): Promise<Completion> {
    const whole = responsesBody(prompt);
    const body = pooled.continuation?.shorten(prompt, whole) ?? whole;
    reading.headers = pooled.socket.headers;
    this.#busy.add(pooled);
    try {
      const completion = await reading.read(pooled.socket.stream({ ...target, body }));
      const id = terminalEvent.safeParse(parseJsonObject(reading.lastFrame?.data ?? '')).data?.response.id;
      // The provider remembers a cut response as it was cut, not as it is sent back.
      pooled.continuation = id && !completion.cut ? new Continuation(prompt, whole, id, reading.items) : undefined;
      this.#keep(pooled);
      return completion;
    } catch (error) {
      pooled.socket.close();
      throw error;
    } finally {
      this.#busy.delete(pooled);
    }
  }

  #take(turnId: string, identity: string): PooledSocket | undefined {
    const pooled = this.#remove(turnId);
    if (pooled?.identity === identity && pooled.socket.isOpen && !pooled.socket.isAged) return pooled;
    pooled?.socket.close();
    return undefined;
  }

  #keep(pooled: PooledSocket): void {
    if (pooled.isReleased) return pooled.socket.close();
    this.#remove(pooled.turnId)?.socket.close();
    pooled.idleTimer = setTimeout(() => this.#remove(pooled.turnId)?.socket.close(), IDLE_MS).unref();
    this.#idle.set(pooled.turnId, pooled);
  }

  #remove(turnId: string): PooledSocket | undefined {
    const pooled = this.#idle.get(turnId);
    this.#idle.delete(turnId);
    clearTimeout(pooled?.idleTimer);
    return pooled;
  }
}

function isHangUp(thrown: unknown): boolean {
  return thrown instanceof TransportFailure && ['reset', 'unreadable'].includes(thrown.error.type);
}

function staleCodeOf(thrown: unknown): string | undefined {
  if (!(thrown instanceof TransportFailure)) return undefined;
  const { error } = thrown;
  const answersRequest = error.type === 'reported' || (error.type === 'status' && !error.refusesUpgrade);
  if (!answersRequest) return undefined;
  return readErrorBody(error.body).codes.find((code) => STALE_CODES.includes(code));
}

/** These codes come with a 400, but the fault is the socket's, and a retry may well succeed. */
function asBreak(thrown: unknown): unknown {
  const cause = staleCodeOf(thrown);
  return cause ? new TransportFailure({ type: 'reset', cause }) : thrown;
}

type Body = ReturnType<typeof responsesBody>;

const settingsOf = (body: Body) => JSON.stringify({ ...body, input: undefined });

/** What the provider remembers on a socket: the last request and its response. It copies no item of the request. */
class Continuation {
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
