// How a batch's items are grouped for reading, in the terminal and in the console.

import type { Counts, ItemReport } from '../../protocol/batch.ts';

/** Largest first. Items without a key are left out. */
function groupBy(items: ItemReport[], keyOf: (item: ItemReport) => string | null | undefined): ItemReport[][] {
  const groups = new Map<string, ItemReport[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (key) (groups.get(key) ?? groups.set(key, []).get(key))?.push(item);
  }
  return [...groups.values()].sort((a, b) => b.length - a.length);
}

export const failureOf = ({ error, deliveryError }: ItemReport) => deliveryError ?? error;

/** Two failures have one cause if their first sentences differ only in URLs, paths, quoted names and numbers. */
export const groupFailures = (items: ItemReport[]) =>
  groupBy(items, (item) => {
    const { kind, message = '' } = failureOf(item) ?? {};
    return kind && `${kind} ${message.split(/\.\s|\n/)[0]?.replace(/"[^"]*"|(?<!\w)'[^']*'|(?<!\S)\S*[/\d]\S*/g, '')}`;
  });

export const groupDiffs = (items: ItemReport[]) =>
  groupBy(items, ({ status, diffId }) => (status === 'completed' ? diffId : null));

export const describeCounts = (counts: Counts) =>
  Object.entries(counts)
    .flatMap(([status, count]) => (count ? `${count} ${status}` : []))
    .join(', ') || 'no items';
