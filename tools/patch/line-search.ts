import { showNul } from '../../protocol/text.ts';
import { limits, PatchError } from './errors.ts';

export const foldPunctuation = (line: string) =>
  line
    .replace(/[\u2010-\u2015\u2212]/g, '-')
    .replace(/[\u2018-\u201B]/g, "'")
    .replace(/[\u201C-\u201F]/g, '"')
    .replace(/(?! )\p{Zs}/gu, ' ');

/** From the strictest comparison to the loosest. */
const PASSES = [
  { ignores: undefined, normalize: (line: string) => line },
  { ignores: 'trailing space', normalize: (line: string) => line.trimEnd() },
  { ignores: 'indentation', normalize: (line: string) => line.trim() },
  {
    ignores: 'the kind of dashes, quotes and spaces',
    normalize: (line: string) => foldPunctuation(showNul(line)).trim(),
  },
];

type Pass = (typeof PASSES)[number];

export interface Match {
  start: number;
  pass: Pass;
}

/** Finds runs of lines in one file. `from` and `to` bound where a run starts. */
export class LineSearch {
  readonly #path: string;
  readonly #lines: string[];
  /** The lines as each pass sees them, built on first use. */
  readonly #normalized = new Map<Pass, string[]>();
  #effort = 0;

  constructor(path: string, lines: string[]) {
    this.#path = path;
    this.#lines = lines;
  }

  /** Where `wanted` first starts, in the strictest pass that finds it. */
  find(wanted: string[], from: number, to = Infinity): Match | undefined {
    for (const pass of PASSES) {
      const start = this.#findIn(pass, wanted, from, to);
      if (start !== undefined) return { start, pass };
    }
    return undefined;
  }

  /** The next place where `wanted` fits as well as it does at `match`. */
  findNext(wanted: string[], { start, pass }: Match, to = Infinity): number | undefined {
    return this.#findIn(pass, wanted, start + 1, to);
  }

  /** The first line after `header` that is indented no deeper than it. */
  endOfBlock(header: number): number {
    const depth = indentOf(this.#lines[header] ?? '').length;
    for (let index = header + 1; index < this.#lines.length; index++) {
      const line = this.#lines[index] ?? '';
      this.#effort++;
      if (line.trim() && indentOf(line).length <= depth) return index;
    }
    return this.#lines.length;
  }

  #findIn(pass: Pass, wanted: string[], from: number, to: number): number | undefined {
    if (from >= to) return undefined;
    // A pass that fails reads the rest of the file, and it can do so for every chunk.
    if (this.#effort > limits.searchEffort) {
      const remedy = 'Copy the context exactly, or send fewer chunks at a time';
      throw new PatchError('failed', `Too much of the patch differs from ${this.#path} to search on. ${remedy}.`);
    }
    const lines = this.#normalized.get(pass) ?? this.#lines.map(pass.normalize);
    this.#normalized.set(pass, lines);
    return this.#indexOfRun(lines, wanted.map(pass.normalize), from, to);
  }

  /** Knuth-Morris-Pratt, because a plain search is quadratic in files of repeated lines. */
  #indexOfRun(lines: string[], run: string[], from: number, to: number): number | undefined {
    const fallback = new Int32Array(run.length);
    const extend = (matched: number, next = '') => {
      this.#effort += 1 + (next.length >> 6);
      while (matched > 0 && run[matched] !== next) matched = fallback[matched - 1] ?? 0;
      return run[matched] === next ? matched + 1 : 0;
    };
    for (let index = 1; index < run.length; index++) fallback[index] = extend(fallback[index - 1] ?? 0, run[index]);
    for (let index = from, matched = 0; index < Math.min(to + run.length - 1, lines.length); index++) {
      matched = extend(matched, lines[index]);
      if (matched === run.length) return index + 1 - matched;
    }
    return undefined;
  }
}

export const indentOf = (line: string): string => line.slice(0, line.length - line.trimStart().length);
