import { createRequire } from 'node:module';
import type { Node, Parser } from 'web-tree-sitter';

const MAX_CHARACTERS = 256 * 1024;

/** A word after quote removal, or undefined where only running the shell would tell. */
export type Word = string | undefined;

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
export async function parseShell(text: string): Promise<Script | undefined> {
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
    const strays = new Map<number, Node[]>();
    for (const pending = [tree.rootNode]; pending.length;) {
      const node = pending.pop() as Node;
      script.isPlain &&= isPlain(node);
      if (node.type === 'redirected_statement') noteStrays(node, strays);
      if (node.type === 'command') script.commands.push(wordsOf(node, strays.get(node.endIndex)));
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
function noteStrays(statement: Node, strays: Map<number, Node[]>): void {
  const words = statement
    .childrenForFieldName('redirect')
    .flatMap((redirect) => redirect.childrenForFieldName('destination').slice(1));
  strays.set(statement.childForFieldName('body')?.endIndex ?? -1, words);
}

function wordsOf(command: Node, strays: Node[] = []): Word[] {
  const nodes = [
    command.childForFieldName('name')?.firstNamedChild,
    ...command.childrenForFieldName('argument'),
    ...strays,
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
