import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';

interface PagedProps<Item> {
  items: Item[];
  noun: string;
  size?: number;
  /** The index of the item to start at. Past the end, the last page stays in view as the list grows. */
  start?: number;
  children: (page: Item[]) => ComponentChildren;
}

/** Draws one page of a list, however long that is. */
export function Paged<Item>({ items, noun, size = 100, start = 0, children }: PagedProps<Item>) {
  const [wanted, setWanted] = useState(start);
  const last = Math.max(0, items.length - size);
  const from = Math.min(wanted, last);
  const move = (label: string, to: number, isThere: boolean) => (
    <button aria-disabled={isThere} onClick={() => setWanted(to >= last && to > 0 ? Infinity : to)}>
      {label}
    </button>
  );
  return (
    <>
      {last > 0 && (
        <nav class="pager" aria-label={`Pages of ${noun}`}>
          <span class="dim">
            {from + 1}–{from + size} of {items.length.toLocaleString('en')} {noun}
          </span>
          {move('First', 0, from === 0)}
          {move('Previous', Math.max(0, from - size), from === 0)}
          {move('Next', from + size, from === last)}
          {move('Last', last, from === last)}
        </nav>
      )}
      {children(items.slice(from, from + size))}
    </>
  );
}
