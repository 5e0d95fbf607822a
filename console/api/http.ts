// Requests to the public API. Paths are relative, so that a proxy may serve pawl under a prefix.

const TOKEN_KEY = 'pawl-token';

/** Not a cookie, which the browser would also send for other sites. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (value: string) => sessionStorage.setItem(TOKEN_KEY, value),
  clear: () => sessionStorage.removeItem(TOKEN_KEY),
};

/** Dispatches `refused` when the server does not take the token, and `changed` after every action. */
export const apiEvents = new EventTarget();

export class RequestError extends Error {
  /** 0 if nothing answered. */
  readonly status: number;
  readonly retryAfterMs: number;

  constructor(message: string, status = 0, retryAfterMs = 0) {
    super(message);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }

  get isPassing(): boolean {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export const asRequestError = (error: unknown) =>
  error instanceof RequestError ? error : new RequestError('The server cannot be reached.');

interface RequestOptions extends Omit<RequestInit, 'headers'> {
  headers?: Record<string, string>;
}

export async function request(path: string, { headers, ...options }: RequestOptions = {}): Promise<Response> {
  const bearer = token.get();
  const response = await fetch(`v1/${path}`, {
    ...options,
    headers: { ...(bearer && { authorization: `Bearer ${bearer}` }), ...headers },
  });
  if (response.ok) return response;
  const { status } = response;
  if (status === 401 && bearer === token.get()) apiEvents.dispatchEvent(new Event('refused'));
  const body = (await response.json().catch(() => null)) as { error?: { message?: string } } | null;
  const retryAfterMs = 1000 * (Number(response.headers.get('retry-after')) || 0);
  throw new RequestError(body?.error?.message ?? `The server answered ${status}.`, status, retryAfterMs);
}

export async function post<Result>(path: string, body: object = {}): Promise<Result> {
  const headers = { 'content-type': 'application/json' };
  try {
    return (await (await request(path, { method: 'POST', headers, body: JSON.stringify(body) })).json()) as Result;
  } finally {
    apiEvents.dispatchEvent(new Event('changed'));
  }
}

export const turnPath = (id: string, rest = '') => `turns/${encodeURIComponent(id)}${rest}`;
export const batchPath = (id: string, rest = '') => `batches/${encodeURIComponent(id)}${rest}`;
