import { PatchError } from './errors.ts';
import { limits } from './limits.ts';

const foldPunctuation = (line: string) =>
  line
    .replace(/[\u2010-\u2015\u2212]/g, '-')
    .replace(/[\u2018-\u201B]/g, "'")
    .replace(/[\u201C-\u201F]/g, '"')
    .replace(/(?! )\p{Zs}/gu, ' ');

const loosest = (line: string): string => foldPunctuation(line).trim();

/** From the strictest comparison to the loosest. */
const PASSES = [(line: string) => line, (line: string) => line.trimEnd(), (line: string) => line.trim(), loosest];

/** Finds runs of lines in one file. */
export class LineSearch {
  readonly #path: string;
  readonly #lines: string[];
  /** The lines as each pass sees them, built on first use. */
  readonly #normalized: string[][] = [];
  #effort = 0;

  constructor(path: string, lines: string[]) {
    this.#path = path;
    this.#lines = lines;
  }

  /** Where `wanted` first starts at or after `from`, in the strictest pass that finds it. */
  find(wanted: string[], from: number): number | undefined {
    for (const [pass, normalize] of PASSES.entries()) {
      const lines = (this.#normalized[pass] ??= this.#lines.map(normalize));
      const found = this.#indexOfRun(lines, wanted.map(normalize), from);
      if (found !== undefined) return found;
      // A pass that fails reads the rest of the file, and it can do so for every chunk.
      if (this.#effort > limits.searchEffort) {
        const remedy = 'Copy the context exactly, or send fewer chunks at a time';
        throw new PatchError('failed', `Too much of the patch differs from ${this.#path} to search on. ${remedy}.`);
      }
    }
    return undefined;
  }

  /** Knuth-Morris-Pratt, because a plain search is quadratic in files of repeated lines. */
  #indexOfRun(lines: string[], run: string[], from: number): number | undefined {
    const fallback = new Int32Array(run.length);
    const extend = (matched: number, next = '') => {
      this.#effort += 1 + (next.length >> 6);
      while (matched > 0 && run[matched] !== next) matched = fallback[matched - 1] ?? 0;
      return run[matched] === next ? matched + 1 : 0;
    };
    for (let index = 1; index < run.length; index++) fallback[index] = extend(fallback[index - 1] ?? 0, run[index]);
    for (let index = from, matched = 0; index < lines.length; index++) {
      matched = extend(matched, lines[index]);
      if (matched === run.length) return index + 1 - matched;
    }
    return undefined;
  }
}
