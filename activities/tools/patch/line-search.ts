const foldPunctuation = (line: string) =>
  line
    .replace(/[\u2010-\u2015\u2212]/g, '-')
    .replace(/[\u2018-\u201B]/g, "'")
    .replace(/[\u201C-\u201F]/g, '"')
    .replace(/\p{Zs}/gu, ' ');

export const loosest = (line: string): string => foldPunctuation(line).trim();

/** From the strictest comparison to the loosest. */
const PASSES = [(line: string) => line, (line: string) => line.trimEnd(), (line: string) => line.trim(), loosest];

/** Knuth-Morris-Pratt, because a plain search is quadratic in files of repeated lines. */
function indexOfRun(lines: Int32Array, run: number[], from: number): number | undefined {
  const fallback = new Int32Array(run.length);
  const extend = (matched: number, next: number | undefined) => {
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

/** Finds runs of lines in one file. */
export class LineSearch {
  readonly #lines: string[];
  /** Per pass, built on first use. A line's id is the last place where it occurs. */
  readonly #indexes: { idOf: Map<string, number>; ids: Int32Array }[] = [];

  constructor(lines: string[]) {
    this.#lines = lines;
  }

  /** Where `wanted` first starts at or after `from`, in the strictest pass that finds it. */
  find(wanted: string[], from: number): number | undefined {
    for (const [pass, normalize] of PASSES.entries()) {
      const { idOf, ids } = (this.#indexes[pass] ??= this.#index(normalize));
      const run = wanted.map((line) => idOf.get(normalize(line)) ?? -1);
      // Without this check, each loosely matching chunk would scan the whole file in the stricter passes.
      const found = run.every((id) => id >= from) ? indexOfRun(ids, run, from) : undefined;
      if (found !== undefined) return found;
    }
    return undefined;
  }

  #index(normalize: (line: string) => string) {
    const idOf = new Map<string, number>();
    const ids = new Int32Array(this.#lines.length);
    for (let index = ids.length - 1; index >= 0; index--) {
      const line = normalize(this.#lines[index] ?? '');
      const id = idOf.get(line) ?? index;
      if (id === index) idOf.set(line, id);
      ids[index] = id;
    }
    return { idOf, ids };
  }
}
