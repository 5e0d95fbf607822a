import stringWidth from 'string-width';
import { blank, layOut, type Line, type Page } from './line.ts';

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
