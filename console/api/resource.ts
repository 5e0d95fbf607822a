import { useEffect, useState } from 'preact/hooks';
import { apiEvents, asRequestError, request, type RequestError } from './http.ts';

export interface Resource<Data> {
  /** The last answer. It stays while the server is away. */
  data?: Data;
  error?: RequestError;
}

interface Options<Data> {
  everyMs?: number;
  /** A change of this asks again at once. */
  revision?: unknown;
  read?: (response: Response) => Promise<Data>;
}

export const RETRY_MS = 2000;
const TIMEOUT_MS = 30_000;

/** A hidden tab spends neither the token's rate limit nor one of the browser's six connections to the server. */
export function useIsVisible(): boolean {
  const [isVisible, setIsVisible] = useState(!document.hidden);
  useEffect(() => {
    const update = () => setIsVisible(!document.hidden);
    document.addEventListener('visibilitychange', update);
    return () => document.removeEventListener('visibilitychange', update);
  }, []);
  return isVisible;
}

/** Keeps the answer to a GET fresh, through failures too. */
export function useResource<Data>(path: string, options: Options<Data> = {}): Resource<Data> {
  const { everyMs = 2500, revision, read = (response) => response.json() as Promise<Data> } = options;
  const [state, setState] = useState<Resource<Data> & { path?: string }>({});
  const [actions, setActions] = useState(0);
  const isVisible = useIsVisible();

  useEffect(() => {
    const count = () => setActions((before) => before + 1);
    apiEvents.addEventListener('changed', count);
    return () => apiEvents.removeEventListener('changed', count);
  }, []);

  useEffect(() => {
    if (!isVisible) return undefined;
    const stop = new AbortController();
    let timer: number | undefined;
    async function load() {
      let delayMs = everyMs;
      try {
        const signal = AbortSignal.any([stop.signal, AbortSignal.timeout(TIMEOUT_MS)]);
        const data = await read(await request(path, { signal }));
        if (stop.signal.aborted) return;
        setState({ path, data });
      } catch (cause) {
        if (stop.signal.aborted) return;
        const error = asRequestError(cause);
        setState((last) => ({ path, error, data: error.isPassing && last.path === path ? last.data : undefined }));
        if (error.isPassing) delayMs = Math.max(RETRY_MS, error.retryAfterMs);
      }
      if (delayMs < Infinity) timer = window.setTimeout(() => void load(), delayMs);
    }
    void load();
    return () => (stop.abort(), clearTimeout(timer));
  }, [path, revision, actions, isVisible]);

  return state.path === path ? state : {};
}
