// A delta is a deflated list of steps: bytes to insert, then a range of the base to copy.
import { deflateSync, inflateSync } from 'node:zlib';

/** The shortest run that is looked for in the base. */
const BLOCK = 32;
const STEP_BYTES = 12;
const FACTOR = 0x01000193;
/** The weight in a block's hash of the byte that has just left it. */
const LEAVING = Array.from({ length: BLOCK }).reduce<number>((power) => Math.imul(power, FACTOR), 1);

function hashAt(bytes: Buffer, start: number): number {
  let hash = 0;
  for (let at = start; at < start + BLOCK; at++) hash = (Math.imul(hash, FACTOR) + (bytes[at] ?? 0)) | 0;
  return hash;
}

/** Its size follows what `target` has that `base` lacks, wherever the rest has moved to. */
export function createDelta(base: Buffer, target: Buffer): Buffer {
  const bits = Math.ceil(Math.log2(base.length / BLOCK + 2)) + 2;
  const slotOf = (hash: number) => Math.imul(hash, 0x9e3779b1) >>> (32 - bits);
  const blocks = new Int32Array(2 ** bits).fill(-1);
  // Backwards, so that the first of equal blocks wins, and a run of them is copied in one step.
  for (let start = base.length - (base.length % BLOCK) - BLOCK; start >= 0; start -= BLOCK)
    blocks[slotOf(hashAt(base, start))] = start;

  const parts: Buffer[] = [];
  let done = 0;
  const addStep = (insertUpTo: number, copyFrom: number, copied: number) => {
    const step = Buffer.alloc(STEP_BYTES);
    [insertUpTo - done, copyFrom, copied].forEach((number, index) => step.writeUInt32BE(number, index * 4));
    parts.push(step, target.subarray(done, insertUpTo));
    done = insertUpTo + copied;
  };
  for (let at = 0, hash = hashAt(target, 0); at + BLOCK <= target.length;) {
    const found = blocks[slotOf(hash)] ?? -1;
    let ahead = 0;
    if (found !== -1) while (at + ahead < target.length && base[found + ahead] === target[at + ahead]) ahead++;
    if (ahead < BLOCK) {
      hash = (Math.imul(hash, FACTOR) + (target[at + BLOCK] ?? 0) - Math.imul(target[at] ?? 0, LEAVING)) | 0;
      at++;
      continue;
    }
    let behind = 0;
    while (at - behind > done && base[found - behind - 1] === target[at - behind - 1]) behind++;
    addStep(at - behind, found - behind, behind + ahead);
    at = done;
    hash = hashAt(target, at);
  }
  addStep(target.length, 0, 0);
  return deflateSync(Buffer.concat(parts), { level: 1 });
}

export function applyDelta(base: Buffer, delta: Buffer): Buffer {
  const steps = inflateSync(delta);
  const parts: Buffer[] = [];
  for (let at = 0; at < steps.length;) {
    const [inserted = 0, from = 0, copied = 0] = [0, 4, 8].map((offset) => steps.readUInt32BE(at + offset));
    at += STEP_BYTES + inserted;
    parts.push(steps.subarray(at - inserted, at), base.subarray(from, from + copied));
  }
  return Buffer.concat(parts);
}
