// Views describe their output as lines. This lays the lines out, and draws them.

import { styleText } from 'node:util';
import measureWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';
import { print } from '../terminal.ts';
import { isGitHubActions, plainText } from './escape.ts';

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

interface Page {
  /** Infinite for a log. */
  columns: number;
  colour: boolean;
}

export const blank: Line = { text: '' };

/** A command for the reader to copy. */
export const commandLine = (text: string): Line => ({ lead: '  ', text, tone: 'cyan', fit: 'exact' });

const LOG_CLIP_COLUMNS = 240;
const LEAST_CLIPPED_COLUMNS = 12;
/** Measuring anything but ASCII first compiles Unicode's list of emoji, which pawl's own marks can do without. */
const stringWidth = (text: string) => (/^[ -~✓✗■›·×]*$/.test(text) ? text.length : measureWidth(text));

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

const ERASE_DOWN = '\x1b[J';
const WRAP_OFF = '\x1b[?7l';
const WRAP_ON = '\x1b[?7h';
const cursorUp = (rows: number) => `\r\x1b[${rows}A`;

/**
 * Lines that stay and, on a terminal, a live area below them that is redrawn in place.
 * No mode outlasts a write, so even a killed process leaves the terminal in order.
 */
export class Screen {
  readonly interactive: boolean;
  readonly #stream: NodeJS.WriteStream;
  readonly #colour: boolean;
  #liveRows: string[] = [];
  #drawnColumns = Infinity;
  #afterBlank = true;

  constructor(stream: NodeJS.WriteStream, env: NodeJS.ProcessEnv) {
    this.#stream = stream;
    this.interactive = Boolean(stream.isTTY) && env.TERM !== 'dumb';
    this.#colour = this.interactive && !env.NO_COLOR;
  }

  /** Adds `lines` for good, and replaces the live area with as much of the end of `live` as fits. */
  draw(lines: Line[], live: Line[] = []): void {
    const rows = this.#rowsOf(lines);
    if (rows.length > 0) this.#afterBlank = rows.at(-1) === '';
    // Rows that scroll off the top can no longer be erased.
    const height = Math.max(1, (this.#stream.rows || 24) - 2);
    const liveRows = this.interactive ? this.#rowsOf(live.slice(-height)).slice(-height) : [];
    if (rows.length === 0 && joined(liveRows) === joined(this.#liveRows)) return;

    // A terminal may measure a character wider than we do; with wrapping off, the row count still holds.
    const liveText = liveRows.length > 0 ? WRAP_OFF + joined(liveRows) + WRAP_ON : '';
    this.#stream.write(this.#eraseLive() + joined(rows) + liveText);
    this.#liveRows = liveRows;
    this.#drawnColumns = this.#page.columns;
  }

  get #page(): Page {
    return { columns: this.#stream.isTTY ? this.#stream.columns || 80 : Infinity, colour: this.#colour };
  }

  /** Blocks ask for a blank line on either side; where two meet, one is enough. */
  #rowsOf(lines: Line[]): string[] {
    let afterBlank = this.#afterBlank;
    return lines.flatMap((line) => {
      if (line === blank && afterBlank) return [];
      const rows = layOut(line, this.#page);
      afterBlank = rows.at(-1) === '';
      return rows;
    });
  }

  #eraseLive(): string {
    if (this.#liveRows.length === 0) return '';
    // A window that was narrowed has folded the rows that no longer fit.
    const heightOf = (row: string) =>
      Math.ceil(Math.min(stringWidth(row), this.#drawnColumns) / this.#page.columns) || 1;
    return cursorUp(this.#liveRows.reduce((sum, row) => sum + heightOf(row), 0)) + ERASE_DOWN;
  }
}

const joined = (rows: string[]) => rows.map((row) => `${row}\n`).join('');

/** Writes a finished report to stdout. `print` is what makes text safe for a runner's log. */
export function printLines(lines: Line[]): void {
  if (!isGitHubActions(process.env)) return new Screen(process.stdout, process.env).draw(lines);
  print(lines.flatMap((line) => layOut(line, { columns: Infinity, colour: false })).join('\n'));
}
