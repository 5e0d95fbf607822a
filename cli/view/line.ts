import { styleText } from 'node:util';
import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';
import { plainText } from './plain-text.ts';

export type Tone = 'bold' | 'dim' | 'green' | 'red' | 'yellow' | 'cyan';

/** Something to show. Its strings need not be trusted: `layOut` makes them plain before it adds any colour. */
export interface Line {
  /** A mark or an indent. Wrapped rows line up after it. */
  lead?: string;
  leadTone?: Tone;
  text: string;
  tone?: Tone;
  /** Follows the text, dimmed, and survives clipping. */
  note?: string;
  /** The default is `wrap`. `exact` is for what people copy: only the terminal may fold it. */
  fit?: 'wrap' | 'clip' | 'exact';
}

export interface Page {
  /** Infinite for a log. */
  columns: number;
  colour: boolean;
}

export const blank: Line = { text: '' };

const LOG_CLIP_COLUMNS = 240;
const LEAST_CLIPPED_COLUMNS = 12;
/** Measuring is slow, so a longer line is left for the terminal to fold. */
const LONGEST_WRAPPED = 4000;

export function layOut(line: Line, { columns, colour }: Page): string[] {
  const paint = (tone: Tone | undefined, text: string) =>
    colour && tone && text ? styleText(tone, text, { validateStream: false }) : text;
  const lead = singleLine(line.lead ?? '');
  const indent = ' '.repeat(stringWidth(lead));
  const note = singleLine(line.note ?? '');
  const room = Math.max(2, columns - indent.length);
  const noteRoom = note ? stringWidth(note) + 2 : 0;

  const texts = fit(line, room, noteRoom);
  const rows = texts.map((text) => paint(line.tone, text));
  if (note && stringWidth(texts.at(-1) ?? '') + noteRoom <= room) rows.push(`${rows.pop()}  ${paint('dim', note)}`);
  else if (note) rows.push(...wrap(note, room).map((text) => paint('dim', text)));
  return rows.map((row, index) => ((index === 0 ? paint(line.leadTone, lead) : indent) + row).trimEnd());
}

function fit(line: Line, room: number, noteRoom: number): string[] {
  if (line.fit === 'clip') {
    const beside = room - noteRoom;
    return [clip(singleLine(line.text), Math.min(beside < LEAST_CLIPPED_COLUMNS ? room : beside, LOG_CLIP_COLUMNS))];
  }
  const lines = plainText(line.text).split('\n');
  return line.fit === 'exact' ? lines : lines.flatMap((text) => wrap(text, room));
}

const withoutTabs = (text: string) => text.replaceAll('\t', '    ');

function singleLine(text: string): string {
  return withoutTabs(plainText(text)).replaceAll('\n', ' ');
}

function clip(text: string, columns: number): string {
  const start = text.slice(0, columns * 4).toWellFormed();
  if (start.length === text.length && stringWidth(text) <= columns) return text;
  return `${wrapAnsi(start, columns - 1, { hard: true, wordWrap: false, trim: false }).split('\n')[0]}…`;
}

/** Breaks between words. Further rows hang under the text of an indented line or a list item. */
function wrap(line: string, columns: number): string[] {
  if (columns === Infinity || line.length > LONGEST_WRAPPED) return [line];
  const text = withoutTabs(line);
  if (stringWidth(text) <= columns) return [text];
  const margin = /^ *(?:[-*] |\d+\. )?/.exec(text)?.[0].slice(0, columns >> 1) ?? '';
  return wrapAnsi(text.slice(margin.length), columns - margin.length, { hard: true })
    .split('\n')
    .map((row, index) => (index === 0 ? margin : ' '.repeat(margin.length)) + row);
}
