import path from 'node:path';
import { parseShell, type Word } from './shell-parser.ts';

type Judgement = { type: 'allowed' | 'unlisted' | 'unparsable' } | { type: 'denied'; rule: string };

const WRAPPERS = new Set([
  'builtin',
  'command',
  'doas',
  'env',
  'exec',
  'find',
  'nice',
  'nohup',
  'setsid',
  'stdbuf',
  'sudo',
  'time',
  'timeout',
  'xargs',
]);
const SHELLS = new Set(['bash', 'dash', 'sh', 'zsh']);
const MAX_NESTING = 8;
/** How far into a wrapper's arguments the wrapped program is looked for. */
const WRAPPER_WORDS = 32;

const wordsOf = (rule: string) => rule.split(/\s+/);
const programOf = (word: Word) => path.basename(word ?? '');

/** The operator's `allow` and `deny` rules: word prefixes of the commands that some shell text would run. */
export class ShellRules {
  readonly #allow: string[];
  readonly #deny: string[];

  constructor({ allow, deny }: { allow: string[]; deny: string[] }) {
    this.#allow = allow;
    this.#deny = deny;
  }

  async judge(text: string, nesting = 0): Promise<Judgement> {
    if (!this.#allow.length && !this.#deny.length) return { type: 'unlisted' };
    const script = nesting > MAX_NESTING ? undefined : await parseShell(text);
    if (!script) return { type: 'unparsable' };
    for (const words of script.commands.flatMap(unwrapped)) {
      const rule = this.#deny.find((denied) => mayRun(words, wordsOf(denied)));
      if (rule) return { type: 'denied', rule };
      const inner = scriptIn(words);
      const judgement = inner === undefined ? undefined : await this.judge(inner, nesting + 1);
      if (judgement?.type === 'denied' || judgement?.type === 'unparsable') return judgement;
    }
    const isListed = (words: Word[]) =>
      this.#allow.some((rule) => wordsOf(rule).every((word, index) => words[index] === word));
    return {
      type: script.isPlain && script.commands.length && script.commands.every(isListed) ? 'allowed' : 'unlisted',
    };
  }
}

/** A command, and for a wrapper such as `env` whatever it may be running. */
function unwrapped(words: Word[]): Word[][] {
  return WRAPPERS.has(programOf(words[0]))
    ? words.slice(0, WRAPPER_WORDS).map((_, index) => words.slice(index))
    : [words];
}

function scriptIn([program, ...args]: Word[]): string | undefined {
  if (program === 'eval') return args.includes(undefined) ? undefined : args.join(' ');
  const flag = SHELLS.has(programOf(program)) ? args.findIndex((word) => /^-[a-z]*c[a-z]*$/.test(word ?? '')) : -1;
  return flag === -1 ? undefined : args.slice(flag + 1).find((word) => !word?.startsWith('-'));
}

/** Looser than a prefix: the program may have a path, and options with their values may come between the words. */
function mayRun([program, ...args]: Word[], [wanted, ...rest]: string[]): boolean {
  if (programOf(program) !== programOf(wanted)) return false;
  let matched = 0;
  for (const [index, word] of args.entries()) {
    if (matched === rest.length) break;
    if (word === rest[matched]) matched++;
    else if (!word?.startsWith('-') && !args[index - 1]?.startsWith('-') && !rest[matched]?.startsWith('-'))
      return false;
  }
  return matched === rest.length;
}
