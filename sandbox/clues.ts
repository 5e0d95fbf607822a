// The lines of a command's output that may tell of a denial. The supervisor picks them, and denial.ts reads them.
import { stripVTControlCharacters } from 'node:util';

const REFUSAL =
  /operation not permitted|permission denied|read-only file system|failed to write file|config file \S+: device or resource busy/i;
export const NO_NETWORK =
  /(could not|couldn't|unable to) resolve host|\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH)\b|failure in name resolution|network is unreachable|UnknownHostException|dial tcp: lookup|failed to connect to \d[\d.]+ port/i;
/** As a word of a sentence, and not as part of a path, a flag or a name. */
const MECHANISM =
  /(?<![\w/\\.@-]|::)(sandbox(ed|ing|-exec)?|seccomp(-bpf)?|landlock)([ _]?(denied|error|violation|exception))?(?![\w/\\@-]|\.\w|::)/i;
const ANY = new RegExp(`${REFUSAL.source}|${NO_NETWORK.source}|sandbox|seccomp|landlock`, 'i');

const PASSED = /^\s*(PASS\b|ok\s|[✓✔√]|--- PASS|=== RUN|# Subtest:|\[ +(OK|RUN) +\])|\bPASSED\b|\.\.\. ok$/;
/** A test's title, or a line of source that a runner quotes. */
const QUOTED = /^\s*(FAIL(ED)?\b|not ok\s|[✕✖✗×●▶]|--- FAIL|>? *\d+ \||at\s|Compiling\s)/;

export const plain = (text: string): string => stripVTControlCharacters(text);

export function isClue(line: string): boolean {
  if (PASSED.test(line)) return false;
  return REFUSAL.test(line) || NO_NETWORK.test(line) || (MECHANISM.test(line) && !QUOTED.test(line));
}

const MOST_CLUES = 20;
/** Of a longer line, this much is kept on each side of the phrase. */
const REACH = 500;

/** Picks the clues from text that arrives in pieces, in constant memory. The latest are kept. */
export class ClueWatch {
  readonly #clues = new Set<string>();
  #unfinished = '';

  push(piece: string): void {
    const text = this.#unfinished + piece;
    const cut = text.lastIndexOf('\n') + 1;
    const isLong = text.length - cut > 4 * REACH;
    this.#scan(isLong ? text : text.slice(0, cut));
    this.#unfinished = isLong ? text.slice(-REACH) : text.slice(cut);
  }

  finish(): string[] {
    this.push('\n');
    return [...this.#clues];
  }

  #scan(text: string): void {
    if (!ANY.test(text)) return;
    for (const whole of text.split('\n')) {
      const at = whole.search(REFUSAL.test(whole) ? REFUSAL : ANY);
      const line = at < 0 ? '' : plain(whole.slice(Math.max(0, at - REACH), at + REACH)).trimEnd();
      if (!line || !isClue(line)) continue;
      this.#clues.add(line);
      const [oldest = ''] = this.#clues;
      if (this.#clues.size > MOST_CLUES) this.#clues.delete(oldest);
    }
  }
}
