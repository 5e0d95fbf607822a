const PROGRAM = String.raw`apply_?patch`;
/** One shell word in which nothing is expanded. */
const WORD = String.raw`(?:'[^']*'|"[^"$\x60\\]*"|\\[^\n]|[^\s'"$\x60\\;&|<>()*?[\]{}#])+`;
const CALL = new RegExp(String.raw`^(?:cd[ \t]+(?!-)(${WORD})[ \t]*&&\s*)?${PROGRAM}(?=[ \t<])[ \t]*`);
/** Bounds the regular expression's stack. */
const MAX_CALL_LENGTH = 8192;

const HEREDOC_OPENING = /^<<(-?)[ \t]*(?:'([^'\n]+)'|"([^"\n]+)"|\\?([\w.-]+))[ \t]*\r?\n/;
const WORD_PART = /'([^']*)'|"((?:[^"$`\\]|\\[^])*)"|\\([^\n])|([^\s'"$`\\;&|<>()]+)/gy;
const MAX_QUOTED_LENGTH = 1024 * 1024;

/** The value of `text` if it is a single shell word without substitutions. */
function unquote(text: string): string | undefined {
  if (text.length > MAX_QUOTED_LENGTH) return undefined;
  let [value, consumed] = ['', 0];
  for (const [part, singleQuoted, doubleQuoted, escaped, bare] of text.matchAll(WORD_PART)) {
    const unescaped = doubleQuoted?.replace(/\\([$`"\\])|\\\n/g, '$1');
    value += singleQuoted ?? unescaped ?? escaped ?? bare;
    consumed += part.length;
  }
  return consumed === text.length ? value : undefined;
}

/** The body of `<<EOF ... EOF`, if `text` is that and no more. It is never expanded, even after a bare delimiter. */
function heredocBody(text: string): string | undefined {
  const opening = HEREDOC_OPENING.exec(text);
  if (!opening) return undefined;
  const delimiter = opening[2] ?? opening[3] ?? opening[4];
  const body = text.slice(opening[0].length).split('\n');
  const lines = opening[1] ? body.map((line) => line.replace(/^\t+/, '')) : body;
  const end = lines.findIndex((line) => line.trimEnd() === delimiter);
  if (end !== -1) return end === lines.length - 1 ? lines.slice(0, end).join('\n') : undefined;
  // As in bash, the end of the input also closes a heredoc.
  return lines.join('\n');
}

/** The patch in a command that does nothing but call `apply_patch`, perhaps after `cd DIR &&`. */
export function patchInCommand(cmd: string): { patch: string; workdir?: string } | undefined {
  const command = cmd.trim();
  const call = CALL.exec(command.slice(0, MAX_CALL_LENGTH));
  if (!call) return undefined;
  const argument = command.slice(call[0].length);
  const patch = /^['"]/.test(argument) ? unquote(argument) : heredocBody(argument);
  if (patch === undefined) return undefined;
  return call[1] === undefined ? { patch } : { patch, workdir: unquote(call[1]) };
}
