const literal = (text: string) => text.replace(/[\\^$.*+?()[\]{}|]/g, String.raw`\$&`);

/** Notices any of some phrases, in any letter case, in text that arrives in pieces. */
export class PhraseWatch {
  seen = false;
  readonly #pattern: RegExp;
  readonly #longest: number;
  #overlap = '';

  constructor(phrases: readonly string[]) {
    this.#pattern = new RegExp(phrases.map(literal).join('|'), 'i');
    this.#longest = Math.max(0, ...phrases.map((phrase) => phrase.length));
  }

  push(piece: string): void {
    if (this.seen || this.#longest === 0) return;
    const text = this.#overlap + piece;
    this.seen = this.#pattern.test(text);
    this.#overlap = text.slice(-this.#longest);
  }
}
