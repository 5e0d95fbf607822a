import type { Prefix, PromptItem } from '../../protocol/items.ts';
import { BYTES_PER_TOKEN } from '../../protocol/text.ts';

const TOKENS_AN_IMAGE = 1600;
const TOKENS_AN_ITEM = 8;

/** For what no provider has counted yet. */
export function estimateTokens(...items: (PromptItem | Prefix)[]): number {
  return items.reduce((total, item) => {
    const text = item.type === 'prefix' ? JSON.stringify(item) : item.type === 'call' ? item.arguments : item.text;
    const images = item.type === 'user' || item.type === 'output' ? (item.images?.length ?? 0) : 0;
    return total + Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN) + images * TOKENS_AN_IMAGE + TOKENS_AN_ITEM;
  }, 0);
}
