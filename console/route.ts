// The hash holds the screen and its filters, so that every view has a link and the server needs no routes.

import { useEffect, useState } from 'preact/hooks';

type Query = Record<string, string | number | null | undefined>;

export function withQuery(path: string, query: Query = {}): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length > 0 ? `${path}?${new URLSearchParams(given).toString()}` : path;
}

export const turnsLink = (query?: Query) => withQuery('#/turns', query);
export const turnLink = (id: string, query?: Query) => withQuery(`#/turns/${encodeURIComponent(id)}`, query);
export const batchLink = (id: string, query?: Query) => withQuery(`#/batches/${encodeURIComponent(id)}`, query);

export const go = (link: string) => location.assign(link);

export interface Route {
  section: string;
  id: string;
  query: Partial<Record<string, string>>;
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function useRoute(): Route {
  const [, setHash] = useState(location.hash);
  useEffect(() => {
    const update = () => setHash(location.hash);
    update();
    addEventListener('hashchange', update);
    return () => removeEventListener('hashchange', update);
  }, []);
  const [, section, id = '', query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)/.exec(location.hash) ?? [];
  return { section: section || 'turns', id: decoded(id), query: Object.fromEntries(new URLSearchParams(query)) };
}

export function useTitle(title: string): void {
  useEffect(() => void (document.title = `${title} · pawl`), [title]);
}
