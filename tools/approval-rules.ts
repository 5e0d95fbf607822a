import { createRequire } from 'node:module';
import path from 'node:path';
import type { Node, Parser } from 'web-tree-sitter';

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

const ruleWords = (rule: string) => rule.split(/\s+/);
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
      const rule = this.#deny.find((denied) => mayRun(words, ruleWords(denied)));
      if (rule) return { type: 'denied', rule };
      const inner = scriptIn(words);
      const judgement = inner === undefined ? undefined : await this.judge(inner, nesting + 1);
      if (judgement?.type === 'denied' || judgement?.type === 'unparsable') return judgement;
    }
    const isListed = (words: Word[]) =>
      this.#allow.some((rule) => ruleWords(rule).every((word, index) => words[index] === word));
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

const MAX_CHARACTERS = 256 * 1024;

/** A word after quote removal, or undefined where only running the shell would tell. */
type Word = string | undefined;

interface Script {
  /** Every simple command, those in substitutions included. */
  commands: Word[][];
  /** It does nothing but run those commands: no assignment, function, loop or redirection to a file. */
  isPlain: boolean;
}

const PLAIN_NODES = new Set(
  `program list pipeline subshell command command_name negated_command comment word number string string_content raw_string
   concatenation command_substitution process_substitution simple_expansion variable_name special_variable_name
   redirected_statement file_redirect file_descriptor herestring_redirect`.split(/\s+/),
);
const HARMLESS_REDIRECT = /^(\d*>&\d+|(\d*|&)>>? *\/dev\/null|< *[\w.][\w./-]*)$/;

let parser: Promise<Parser> | undefined;

async function loadParser(): Promise<Parser> {
  const { Language, Parser: TreeSitter } = await import('web-tree-sitter');
  await TreeSitter.init();
  return new TreeSitter().setLanguage(
    await Language.load(createRequire(import.meta.url).resolve('tree-sitter-bash/tree-sitter-bash.wasm')),
  );
}

/** Undefined if the text is not shell, or too long. */
async function parseShell(text: string): Promise<Script | undefined> {
  if (text.length > MAX_CHARACTERS) return undefined;
  const grammar = await (parser ??= loadParser());
  const script = read(grammar, text);
  const bare = withoutPitfalls(text);
  if (script && bare !== text) script.commands = script.commands.concat(read(grammar, bare)?.commands ?? []);
  return script;
}

/** The grammar splits words at backslashes, and joins lines after them, `==` and `=~`, where bash does not. */
function withoutPitfalls(text: string): string {
  return text.replace(/\\(?:\n|([\w/.-]))|(\\\\)|(=)[=~]/g, '$1$2$3');
}

function read(grammar: Parser, text: string): Script | undefined {
  const tree = grammar.parse(text);
  try {
    if (!tree || tree.rootNode.hasError) return undefined;
    // Where the grammar and bash may disagree, nothing is called plain.
    const script: Script = { commands: [], isPlain: !/[^\P{Cc}\n\t]|[^\S \n\t]|`|\\\s/u.test(text) };
    const misplaced = new Map<number, Node[]>();
    for (const pending = [tree.rootNode]; pending.length;) {
      const node = pending.pop() as Node;
      script.isPlain &&= isPlain(node);
      if (node.type === 'redirected_statement') noteMisplacedWords(node, misplaced);
      if (node.type === 'command') script.commands.push(wordsOf(node, misplaced.get(node.endIndex)));
      for (const child of node.namedChildren) pending.push(child);
    }
    return script;
  } finally {
    tree?.delete();
  }
}

function isPlain(node: Node): boolean {
  if (node.type === 'file_redirect') return HARMLESS_REDIRECT.test(node.text);
  if (node.type === 'command') return node.childCount === node.namedChildCount;
  if (node.type === 'word') return !/[\\\n]/.test(node.text);
  if (node.type === 'simple_expansion') return !/\s/.test(node.text);
  return PLAIN_NODES.has(node.type);
}

/** In `git >log push` the grammar gives `push` to the redirection. It belongs to the command that ends where the body does. */
function noteMisplacedWords(statement: Node, misplaced: Map<number, Node[]>): void {
  const words = statement
    .childrenForFieldName('redirect')
    .flatMap((redirect) => redirect.childrenForFieldName('destination').slice(1));
  misplaced.set(statement.childForFieldName('body')?.endIndex ?? -1, words);
}

function wordsOf(command: Node, misplaced: Node[] = []): Word[] {
  const nodes = [
    command.childForFieldName('name')?.firstNamedChild,
    ...command.childrenForFieldName('argument'),
    ...misplaced,
  ];
  return nodes.map((node) => (node ? wordOf(node) : undefined));
}

function wordOf(node: Node): Word {
  if (node.type === 'word' || node.type === 'number')
    return /[*?[{~$]/.test(node.text) ? undefined : node.text.replace(/\\(.)/gs, '$1');
  if (node.type === 'raw_string') return node.text.slice(1, -1);
  if (node.type === 'string') {
    return node.namedChildren.every(({ type }) => type === 'string_content')
      ? node.text.slice(1, -1).replace(/\\([$`"\\])/g, '$1')
      : undefined;
  }
  const parts = node.type === 'concatenation' ? node.namedChildren.map(wordOf) : [undefined];
  return parts.includes(undefined) ? undefined : parts.join('');
}
