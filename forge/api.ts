import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { z } from 'zod';
import { failure } from '../protocol/errors.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { failureOf, ignoring } from './errors.ts';
import { Http, withoutQuery, type Answer, type Env, type Request } from './http.ts';

const MAX_REDIRECTS = 5;
const MAX_PAGES = 2000;

/** Gitea gives no more than this by default. */
const PAGE_SIZES = { per_page: 100, limit: 50 };

export interface Token {
  get(signal: AbortSignal): Promise<string>;
  /** Forgets a token that was refused. False if asking again would give the same one. */
  forget(): boolean;
}

/** What all calls of one process share. */
export class Connection {
  readonly http: Http;
  readonly secrets: Secrets;
  readonly answers = new LRUCache<string, Answer>({
    maxSize: 32 * 1024 ** 2,
    sizeCalculation: ({ text }) => text.length + 2048,
  });

  constructor(env: Env, secrets: Secrets) {
    this.http = new Http(env);
    this.secrets = secrets;
  }
}

interface ApiOptions {
  url: string;
  token: Token;
  signal: AbortSignal;
  pageSizeKey?: keyof typeof PAGE_SIZES;
}

/** A forge's REST API, under one token and one signal. A route is relative to its URL. */
export class Api {
  readonly #connection: Connection;
  readonly #options: ApiOptions;

  constructor(connection: Connection, options: ApiOptions) {
    this.#connection = connection;
    this.#options = options;
  }

  async get<T>(route: string, schema: z.ZodType<T>): Promise<T> {
    return this.#parse(route, await this.#call('GET', route), schema);
  }

  async post<T>(route: string, body: object, schema: z.ZodType<T>): Promise<T> {
    return this.#parse(route, await this.#call('POST', route, { body: JSON.stringify(body) }), schema);
  }

  /** Counts the pages itself, since a `Link` header may name another origin, and some of Gitea's lists have none. */
  async list<T>(route: string, schema: z.ZodType<T[]>, query: Record<string, string> = {}): Promise<T[]> {
    const key = this.#options.pageSizeKey ?? 'per_page';
    const all: T[] = [];
    let previous: string | undefined;
    for (let page = 1; page <= MAX_PAGES; page++) {
      const search = new URLSearchParams({ ...query, [key]: String(PAGE_SIZES[key]), page: String(page) });
      const answer = await this.#call('GET', `${route}?${search.toString()}`);
      // Some of Gitea's routes ignore `page`.
      if (answer.text === previous) return all;
      previous = answer.text;
      const items = this.#parse(route, answer, schema);
      all.push(...items);

      const { link = '', 'x-next-page': next, 'x-total-count': total } = answer.headers;
      // A full page that has not changed may have gained a successor, of which its cached headers know nothing.
      const mayHaveMore = total ? items.length > 0 && all.length < Number(total) : items.length >= PAGE_SIZES[key];
      if (!mayHaveMore && !next && !link.includes('rel="next"')) return all;
    }
    throw failure('ForgeUnavailable', `The list at ${this.#urlOf(route)} has more than ${MAX_PAGES} pages.`);
  }

  /** The end of a log, unless the forge has none or will not give it. */
  async tail(route: string): Promise<string | undefined> {
    const answer = await this.#call('GET', route, { tail: true }).catch(ignoring(400, 401, 403, 404, 410));
    return answer?.text ? this.#connection.secrets.redact(answer.text) : undefined;
  }

  #urlOf(route: string): string {
    return new URL(this.#options.url + route).href;
  }

  async #call(method: Request['method'], route: string, rest: Pick<Request, 'body' | 'tail'> = {}): Promise<Answer> {
    const { token, signal } = this.#options;
    const request: Request = { method, url: this.#urlOf(route), headers: {}, ...rest };
    let answer = await this.#sendConditionally(request, await token.get(signal));
    if (answer.status === 401 && token.forget())
      answer = await this.#sendConditionally(request, await token.get(signal));
    if (answer.status >= 300) throw failureOf(request, answer, this.#connection.secrets);
    return answer;
  }

  async #sendConditionally(request: Request, token: string): Promise<Answer> {
    const { answers } = this.#connection;
    const isCacheable = request.method === 'GET' && !request.tail;
    const key = createHash('sha256').update(`${token} ${request.url}`).digest('base64');
    const cached = isCacheable ? answers.get(key) : undefined;
    const headers = {
      authorization: `Bearer ${token}`,
      accept: request.tail ? '*/*' : 'application/json',
      ...(request.body && { 'content-type': 'application/json' }),
      ...(cached?.headers.etag && { 'if-none-match': cached.headers.etag }),
    };
    const answer = await this.#follow({ ...request, headers });
    if (cached && answer.status === 304) return cached;
    if (isCacheable && answer.status === 200 && answer.headers.etag) answers.set(key, answer);
    return answer;
  }

  /** A renamed repository redirects within the origin. Only a log may leave it, and then without the token. */
  async #follow(request: Request, redirects = 0): Promise<Answer> {
    const answer = await this.#connection.http.send(request, this.#options.signal);
    const { location } = answer.headers;
    const followed = request.method === 'GET' ? [301, 302, 303, 307, 308] : [307, 308];
    if (!followed.includes(answer.status) || redirects === MAX_REDIRECTS) return answer;
    if (!location || !URL.canParse(location, request.url)) return answer;

    const { origin, href: url } = new URL(location, request.url);
    if (origin === new URL(request.url).origin) return this.#follow({ ...request, url }, redirects + 1);
    return request.tail ? this.#follow({ ...request, url, headers: {} }, redirects + 1) : answer;
  }

  #parse<T>(route: string, { text }: Answer, schema: z.ZodType<T>): T {
    const url = withoutQuery(this.#urlOf(route));
    const unreadable = (why: string) =>
      failure('ForgeUnavailable', `Cannot read the answer of ${url}: ${why}.`, { url });
    let json: unknown;
    try {
      json = JSON.parse(text);
    } catch {
      throw unreadable("it is not JSON. Check the forge's kind and url");
    }
    const result = schema.safeParse(json);
    if (result.success) return result.data;
    const [issue] = result.error.issues;
    throw unreadable(`${issue?.message} at "${issue?.path.join('.')}"`);
  }
}
