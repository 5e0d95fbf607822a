export const REDACTED = '[redacted]';

/** Shorter values are placeholders, such as "none", and would match ordinary text. */
export const SHORTEST_SECRET = 8;

/** The values that must never be stored, logged or shown. */
export class Secrets {
  #values: string[] = [];

  constructor(values: Iterable<string | undefined> = []) {
    for (const value of values) this.add(value);
  }

  get values(): readonly string[] {
    return this.#values;
  }

  add(value: string | undefined): void {
    if (value === undefined || value.length < SHORTEST_SECRET || this.#values.includes(value)) return;
    // Longest first, so that a secret inside another does not leave the rest of it showing.
    this.#values = [...this.#values, value].sort((a, b) => b.length - a.length);
  }

  redact(text: string): string {
    return this.#values.reduce((rest, secret) => rest.replaceAll(secret, REDACTED), text);
  }

  /** Whether any string of a JSON value holds a secret, the names of its fields included. */
  isIn(value: unknown): boolean {
    if (typeof value === 'string') return this.#values.some((secret) => value.includes(secret));
    return (
      typeof value === 'object' &&
      value !== null &&
      Object.entries(value)
        .flat()
        .some((part) => this.isIn(part))
    );
  }

  /** JSON in which every string is redacted and well-formed. */
  stringify(value: unknown): string {
    return JSON.stringify(value, (_, field: unknown) =>
      typeof field === 'string' ? this.redact(field).toWellFormed() : field,
    );
  }

  /** Redacts text that arrives in pieces, by holding back an end that may be the start of a secret. */
  stream(): { push(piece: string): string; flush(): string } {
    let held = '';
    return {
      push: (piece) => {
        const text = held + piece;
        const cut = this.#settledLength(text);
        held = text.slice(cut);
        return this.redact(text.slice(0, cut));
      },
      flush: () => {
        const rest = this.redact(held);
        held = '';
        return rest;
      },
    };
  }

  /** How much of `text` no later piece can turn into part of a secret. */
  #settledLength(text: string): number {
    const longest = this.#values[0]?.length ?? 0;
    let cut = Math.max(0, text.length - longest + 1);
    while (cut < text.length && !this.#values.some((secret) => secret.startsWith(text.slice(cut)))) cut++;
    for (const secret of this.#values) {
      const start = text.indexOf(secret, Math.max(0, cut - secret.length + 1));
      if (start !== -1 && start < cut) cut = start;
    }
    return cut;
  }
}
