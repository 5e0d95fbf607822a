// A file's new bytes, for edit_file and write_file. Text is decoded only to be compared: what stays is copied as bytes.
import { isUtf8 } from 'node:buffer';
import { REDACTED, type Secrets } from '../../protocol/secrets.ts';
import { inMib, limits, PatchError } from '../patch/errors.ts';
import type { Rewritten } from '../patch/plan.ts';
import { describeNearest } from './nearest.ts';
import { bomOf, textOf, withLf } from './text.ts';

interface Replacement {
  oldText: string;
  newText: string;
  all: boolean;
}

const [LF, CR] = [0x0a, 0x0d];
const UNREADABLE = '\uFFFD';
const MOST_PLACES = 100_000;
const LINES_NAMED = 10;

/** `content` with the replacement made. Throws a PatchError unless it is clear where. */
export function replaceText(path: string, content: Buffer, given: Replacement, secrets: Secrets): Rewritten {
  const refusal = (why: string) => new PatchError('failed', `Cannot edit ${path}: ${why}`);
  const bom = bomOf(content);
  // A model that saw the BOM in a command's output repeats it, and the file keeps its own.
  const asInFile = (text: string) => withLf(bom.length ? text.replace(/^\uFEFF/, '') : text).toWellFormed();
  const [text, oldText, newText] = [textOf(content), asInFile(given.oldText), asInFile(given.newText)];
  if (!oldText) throw refusal('old_string is empty. Give the text to replace, or make the file with write_file.');
  if (oldText === newText) throw refusal('old_string and new_string are the same.');

  const places = placesOf(oldText, text, { overlapping: !given.all });
  if (places.length === 0) throw refusal(`old_string is not in it. ${describeNearest(secrets.redact(text), oldText)}`);
  if (places.length > MOST_PLACES) throw refusal(`old_string is in it over ${MOST_PLACES} times. Use a command.`);
  if (places.length > 1 && !given.all) {
    const remedy = 'Add lines around it until it is unique, or set replace_all to change every one.';
    throw refusal(`old_string is in it ${places.length} times, at ${describeLines(text, places)}. ${remedy}`);
  }

  const [head, tail] = sharedEnds(oldText, newText);
  const [removed, added] = [oldText.slice(head, oldText.length - tail), newText.slice(head, newText.length - tail)];
  const tooLarge = () => refusal(`it would be larger than ${inMib(limits.fileBytes)}. Use a command.`);
  if (places.length * added.length > limits.fileBytes) throw tooLarge();
  const pieces = added.split(/([\n\uFFFD])/);
  const count = (whole: string) => whole.split(UNREADABLE).length - 1;
  const keepsUnreadable = count(added) === count(removed);
  if (count(added) > 0 && !keepsUnreadable && !isUtf8(content)) {
    throw refusal(`it is not UTF-8, and it is unclear which bytes ${UNREADABLE} stands for. Make smaller edits.`);
  }

  const cursor = new Cursor(content, text, bom.length);
  const parts: Buffer[] = [];
  let copied = 0;
  for (const place of places) {
    parts.push(content.subarray(copied, cursor.moveTo(place + head)));
    const passed: Passed = { endings: [], unreadable: [] };
    copied = cursor.moveTo(place + head + removed.length, passed);
    let [endings, unreadable] = [0, 0];
    const bytes = pieces.map((piece) => {
      if (piece === '\n') return Buffer.from(passed.endings[endings++] ?? cursor.ending());
      return (piece === UNREADABLE && keepsUnreadable && passed.unreadable[unreadable++]) || Buffer.from(piece);
    });
    parts.push(Buffer.concat(bytes));
  }
  const edited = Buffer.concat([...parts, content.subarray(copied)]);
  if (edited.length > limits.fileBytes) throw tooLarge();
  return { content: edited, report: `Replaced ${places.length} occurrence(s), at ${describeLines(text, places)}.` };
}

/** `text` as a file in place of `content`, whose BOM and line endings a model cannot see, and so does not repeat. */
export function overwriteText(path: string, content: Buffer | undefined, text: string, secrets: Secrets): Rewritten {
  if (!content) return { content: Buffer.from(text) };
  const before = content.toString();
  const refusal = (why: string) => new PatchError('failed', `Cannot replace ${path}: ${why}. Use edit_file.`);
  if (text.includes(UNREADABLE) && !isUtf8(content)) {
    throw refusal(`it is not UTF-8, and the bytes that show as ${UNREADABLE} would be lost`);
  }
  if (text.includes(REDACTED) && secrets.isIn(before)) throw refusal(`the key that shows as ${REDACTED} would be lost`);
  const takesCrlf = before.includes('\r\n') && !/(?<!\r)\n/.test(before) && !text.includes('\r');
  const body = Buffer.from(takesCrlf ? text.replaceAll('\n', '\r\n') : text);
  return {
    content: bomOf(body).length ? body : Buffer.concat([bomOf(content), body]),
    report: takesCrlf ? 'The file keeps its CRLF line endings.' : undefined,
  };
}

/** Where `wanted` starts. Knuth-Morris-Pratt, because `indexOf` is quadratic in a file of repeated lines. */
function placesOf(wanted: string, text: string, { overlapping }: { overlapping: boolean }): number[] {
  const fallback = new Int32Array(wanted.length);
  const extend = (matched: number, next: number) => {
    while (matched > 0 && wanted.charCodeAt(matched) !== next) matched = fallback[matched - 1] ?? 0;
    return wanted.charCodeAt(matched) === next ? matched + 1 : 0;
  };
  for (let at = 1; at < wanted.length; at++) fallback[at] = extend(fallback[at - 1] ?? 0, wanted.charCodeAt(at));
  const places: number[] = [];
  for (let at = 0, matched = 0; at < text.length && places.length <= MOST_PLACES; at++) {
    matched = extend(matched, text.charCodeAt(at));
    if (matched < wanted.length) continue;
    places.push(at + 1 - matched);
    matched = overlapping ? (fallback[matched - 1] ?? 0) : 0;
  }
  return places;
}

const isLowSurrogate = (unit: number) => unit >= 0xdc00 && unit <= 0xdfff;

/** How much two texts have in common at their start and at their end, in whole characters. That is only context. */
function sharedEnds(a: string, b: string): [number, number] {
  const most = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < most && a[head] === b[head]) head++;
  if (isLowSurrogate(a.charCodeAt(head))) head--;
  while (head + tail < most && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  if (isLowSurrogate(a.charCodeAt(a.length - tail))) tail--;
  return [head, tail];
}

function describeLines(text: string, places: number[]): string {
  let [line, at] = [1, 0];
  const lines = places.slice(0, LINES_NAMED).map((place) => {
    for (; at < place; at++) if (text.charCodeAt(at) === LF) line++;
    return line;
  });
  const named = [...new Set(lines)];
  return `${named.length > 1 ? 'lines' : 'line'} ${named.join(', ')}${places.length > LINES_NAMED ? ' and on' : ''}`;
}

/** What the bytes of a stretch of text have that the text does not show. */
interface Passed {
  endings: string[];
  unreadable: Buffer[];
}

/** Walks a file's text and its bytes side by side. */
class Cursor {
  readonly #content: Buffer;
  readonly #text: string;
  #index = 0;
  #offset: number;
  #nextLf = -1;
  #lastLf: number | undefined;

  constructor(content: Buffer, text: string, offset: number) {
    this.#content = content;
    this.#text = text;
    this.#offset = offset;
  }

  /** Moves on to an index of the text, and returns its offset in the bytes. */
  moveTo(index: number, passed?: Passed): number {
    for (; this.#index < index; this.#index++) {
      const unit = this.#text.charCodeAt(this.#index);
      const start = this.#offset;
      this.#offset += this.#widthOf(unit);
      if (unit === LF) passed?.endings.push(this.#content.toString('latin1', start, this.#offset));
      if (unit === 0xfffd) passed?.unreadable.push(this.#content.subarray(start, this.#offset));
    }
    return this.#offset;
  }

  /** The ending of the current line, or of the one before it if it has none. */
  ending(): string {
    if (this.#nextLf < this.#offset) {
      const next = this.#content.indexOf(LF, this.#offset);
      this.#nextLf = next === -1 ? Infinity : next;
    }
    this.#lastLf ??= this.#content.lastIndexOf(LF);
    return this.#content[Math.min(this.#nextLf, this.#lastLf) - 1] === CR ? '\r\n' : '\n';
  }

  #widthOf(unit: number): number {
    if (unit === LF) return this.#content[this.#offset] === CR ? 2 : 1;
    if (unit < 0x80) return 1;
    // Each half of a surrogate pair counts for half of its four bytes.
    if (unit < 0x800 || (unit >= 0xd800 && unit <= 0xdfff)) return 2;
    if (unit !== 0xfffd) return 3;
    const next = this.#content[this.#offset + 1] ?? 0;
    if (next < 0x80 || next > 0xbf) return 1;
    const isOne = (width: number) =>
      this.#offset + width <= this.#content.length &&
      this.#content.toString('utf8', this.#offset, this.#offset + width) === UNREADABLE;
    return [3, 2].find(isOne) ?? 1;
  }
}
