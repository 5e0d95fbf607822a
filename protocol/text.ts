const utf8Length = (codePoint: number) => (codePoint < 0x80 ? 1 : codePoint < 0x800 ? 2 : codePoint < 0x10000 ? 3 : 4);

/** How many UTF-16 units of whole characters fit in `bytes` of UTF-8. */
function unitsThatFit(characters: Iterable<string>, bytes: number): number {
  let units = 0;
  for (const character of characters) {
    bytes -= utf8Length(character.codePointAt(0) ?? 0);
    if (bytes < 0) break;
    units += character.length;
  }
  return units;
}

/** The longest start of `text` that fits in `bytes` of UTF-8. */
export function headOf(text: string, bytes: number): string {
  return text.slice(0, unitsThatFit(text, bytes));
}

/** The longest end of `text` that fits in `bytes` of UTF-8. */
export function tailOf(text: string, bytes: number): string {
  const characters = Array.from(text.slice(-bytes - 1)).reverse();
  return text.slice(text.length - unitsThatFit(characters, bytes));
}

/** Fits `text` in `bytes` of UTF-8 by dropping its middle, and says how much went. */
export function cutMiddle(text: string, bytes: number): string {
  if (headOf(text, bytes).length === text.length) return text;
  const marker = (count: number) => ` [... ${count} characters cut ...] `;
  const half = Math.max(0, (bytes - marker(text.length).length) >> 1);
  const [head, tail] = [headOf(text, half), tailOf(text, half)];
  return head + marker(text.length - head.length - tail.length) + tail;
}

/** One line of at most `bytes`, for summaries and titles. */
export function oneLine(text: string, bytes: number): string {
  const line = text
    .slice(0, bytes * 8)
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim()
    .toWellFormed();
  return headOf(line, bytes) === line ? line : `${headOf(line, bytes - 3)}...`;
}

/** Providers refuse a NUL, or end the text at it. Its visible sign takes its place, one UTF-16 unit for one. */
export const showNul = (text: string): string => text.replaceAll('\0', '\u2400');

/** The rule of thumb used wherever no tokenizer's count is at hand. */
export const BYTES_PER_TOKEN = 4;

/** One word of shell text, whatever it holds. */
export const shellQuoted = (text: string): string => `'${text.replaceAll("'", String.raw`'\''`)}'`;

/** Temporal's UI reads a workflow's summary and details as Markdown. In a code span, one line stays text. */
export const asCodeSpan = (line: string): string => `\`${line.replaceAll('`', "'")}\``;

/** To be pasted into a shell. A Temporal client can give a turn any id. */
export const pawlCommand = (...words: string[]): string =>
  ['pawl', ...words.map((word) => (/^[\w.:@+=/-][\w.:@+=/~-]*$/.test(word) ? word : shellQuoted(word)))].join(' ');

/** What the model reads of a command, in the layout that models know from Codex. */
export const commandText = (wallMs: number, status: string[], output: string): string =>
  [`Wall time: ${(wallMs / 1000).toFixed(3)} seconds`, ...status, 'Output:', output].join('\n');

/** All of such a text that comes before the output, with the few lines that pawl may have put in front. */
export const COMMAND_HEADER = /^(?:.*\n){0,3}?Wall time: .*\n(?:.*\n)*?Output:(?:\n|$)/;

export const escapeRegExp = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
