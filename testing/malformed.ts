import type { Item, ModelRequest } from './request.ts';

/** Why a real provider would refuse this request, if it would. Linear in the request's size. */
export function whyMalformed({ body, items }: Pick<ModelRequest, 'body' | 'items'>): string | undefined {
  if (hasLoneSurrogate(body)) return 'the request holds a lone surrogate';
  for (const [position, item] of items.entries()) {
    const flaw = flawOf(item, items[position + 1]);
    if (flaw) return `item ${position}: ${flaw}`;
  }
  return pairingFlaw(items);
}

function hasLoneSurrogate(value: unknown): boolean {
  if (typeof value === 'string') return !value.isWellFormed();
  if (typeof value !== 'object' || value === null) return false;
  return Object.entries(value).some(([key, field]) => !key.isWellFormed() || hasLoneSurrogate(field));
}

function flawOf(item: Item, next: Item | undefined): string | undefined {
  if (item.type === 'message' && item.text.trim() === '') return `the ${item.role} message is blank`;
  if (item.type === 'reasoning' && !isFromModel(next)) return 'reasoning comes without the item after it';
  if (item.type === 'call' && !item.freeform && !isJson(item.text)) {
    return `the arguments of call ${item.callId} are not JSON`;
  }
  return undefined;
}

function isFromModel(item: Item | undefined): boolean {
  return item?.type === 'message' ? item.role === 'assistant' : item?.type === 'call' || item?.type === 'reasoning';
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function pairingFlaw(items: Item[]): string | undefined {
  const usedIds = new Set<string>();
  const unanswered = new Map<string, { freeform: boolean }>();
  for (const item of items) {
    if (item.type === 'call') {
      if (usedIds.has(item.callId)) return `call id ${item.callId} is repeated`;
      usedIds.add(item.callId);
      unanswered.set(item.callId, item);
    } else if (item.type === 'output') {
      const call = unanswered.get(item.callId);
      if (!call) return `output ${item.callId} has no unanswered call before it`;
      if (call.freeform !== item.freeform) return `output ${item.callId} is not of its call's payload kind`;
      unanswered.delete(item.callId);
    }
  }
  const [callId] = unanswered.keys();
  return callId === undefined ? undefined : `call ${callId} has no output`;
}
