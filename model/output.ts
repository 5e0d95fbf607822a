import { createHash } from 'node:crypto';
import { inputOf, type ModelItem, type ToolCall } from '../protocol/items.ts';
import type { ModelOutput } from '../protocol/sampling.ts';

const MAX_ID_LENGTH = 64;

/** Turns the whole items of a response into ones that no provider can object to later. */
export function outputOf(
  delivered: ModelItem[],
  known: { hasCall(id: string): boolean; callsSinceBreak: string[] },
): ModelOutput {
  const seen = new Set(known.callsSinceBreak);
  const fingerprints: string[] = [];
  const calls: ToolCall[] = [];
  const isTaken = (id: string) => known.hasCall(id) || calls.some(({ callId }) => callId === id);
  const items: ModelItem[] = [];
  // Reasoning is kept only together with the item that follows it.
  let reasoning: ModelItem[] = [];

  for (const item of delivered) {
    if (item.type === 'reasoning') {
      reasoning.push(item);
      continue;
    }
    if (item.type === 'assistant') {
      items.push(...reasoning, item);
    } else {
      const fingerprint = fingerprintOf(item);
      if (!item.cut) fingerprints.push(fingerprint);
      if (!seen.has(fingerprint)) {
        const call = { ...item, callId: freeId(item.callId, isTaken) };
        calls.push(call);
        items.push(...reasoning, call);
      }
      seen.add(fingerprint);
    }
    reasoning = [];
  }
  return { items, calls, fingerprints };
}

/** The same id with the same arguments is the same call, however they are spaced. */
function fingerprintOf(call: ToolCall): string {
  const identity = [call.callId, call.tool, inputOf(call) ?? call.arguments];
  return createHash('sha256').update(JSON.stringify(identity)).digest('base64url').slice(0, 22);
}

function freeId(given: string, isTaken: (id: string) => boolean): string {
  let id = given.toWellFormed() || 'call';
  for (let count = 2; isTaken(id); count++)
    id = `${given.slice(0, MAX_ID_LENGTH - 8).toWellFormed() || 'call'}_${count}`;
  return id;
}
