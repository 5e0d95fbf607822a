// What a screen shows while it loads, when it fails, and when it has nothing.

import type { ComponentChildren } from 'preact';
import type { Resource } from '../api/resource.ts';

export const Empty = ({ children }: { children: ComponentChildren }) => <div class="card empty">{children}</div>;

interface LoadedProps<Data> {
  resource: Resource<Data>;
  /** The way back, if there is no such thing. */
  back?: ComponentChildren;
  children: (data: Data) => ComponentChildren;
}

export function Loaded<Data>({ resource: { data, error }, back, children }: LoadedProps<Data>) {
  return (
    <>
      {error && (
        <p class={data === undefined ? 'card empty bad' : 'outage'} role="alert">
          {error.message} {error.isPassing ? 'Trying again…' : back}
        </p>
      )}
      {data === undefined && !error && (
        <p class="card empty loading" role="status">
          Loading…
        </p>
      )}
      {data !== undefined && children(data)}
    </>
  );
}
