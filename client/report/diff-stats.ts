export interface FileStats {
  added: number;
  removed: number;
  binary: boolean;
}

/** The lines added and removed by a diff in git's format, by path. */
export function diffStats(diff: string): Map<string, FileStats> {
  const files = new Map<string, FileStats>();
  for (const section of `\n${diff}`.split('\ndiff --git ').slice(1)) {
    const lines = section.split('\n');
    const firstHunk = lines.findIndex((line) => line.startsWith('@@'));
    const [header, body] = firstHunk === -1 ? [lines, []] : [lines.slice(0, firstHunk), lines.slice(firstHunk)];
    const path = pathOf(header);
    // A file that becomes a link has two sections.
    const { added = 0, removed = 0 } = files.get(path) ?? {};
    files.set(path, {
      added: added + body.filter((line) => line.startsWith('+')).length,
      removed: removed + body.filter((line) => line.startsWith('-')).length,
      binary: header.some((line) => /^(?:GIT binary patch|Binary files )/.test(line)),
    });
  }
  return files;
}

export function pathOf([names = '', ...header]: string[]): string {
  const moved = header.map((line) => /^(?:rename|copy) to (.*)/s.exec(line)?.[1]).find(Boolean);
  // Otherwise the two names are equally long, so the second half is one of them whatever spaces it holds.
  return moved ? unquote(moved) : unquote(names.slice((names.length + 1) / 2)).slice('b/'.length);
}

const C_ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

/** git quotes an unusual name as C would, with its UTF-8 bytes in octal. */
function unquote(name: string): string {
  if (!name.startsWith('"')) return name;
  const bytes = Array.from(new TextEncoder().encode(name.slice(1, -1)), (byte) => String.fromCharCode(byte))
    .join('')
    .replace(/\\([0-7]{3}|.)/g, (_, code: string) =>
      code.length === 3 ? String.fromCharCode(parseInt(code, 8)) : (C_ESCAPES[code] ?? code),
    );
  return new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)));
}
