// Makes untrusted text safe for a terminal, for a reader of JSON lines and for a GitHub Actions log.
/* oxlint-disable no-control-regex -- control characters are this file's subject */

// Each sequence may lack its end, as a delta can. None runs past its line, so a stray one hides little.
const CONTROL_STRING = /(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]*/;
const CONTROL_SEQUENCE = /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]?/;
const SHORT_ESCAPE = /\x1b[ -/]*[0-~]?/;
const ESCAPES = new RegExp([CONTROL_STRING, CONTROL_SEQUENCE, SHORT_ESCAPE].map(({ source }) => source).join('|'), 'g');

/**
 * Text that cannot command a terminal or reorder what it shows. Of the controls, only tabs and newlines stay.
 * Safety rests on the last pass, which looks at single characters, so it holds however a text is cut in pieces.
 */
export function plainText(text: string): string {
  return text
    .toWellFormed()
    .replace(/\r\n?|[\u2028\u2029]/g, '\n')
    .replace(ESCAPES, '')
    .replace(/(?![\t\n])[\p{Cc}\p{Bidi_Control}]/gu, '');
}

/** What `JSON.stringify` lets through, though terminals, line readers or (`##[`) CI runners act on it. */
const UNSAFE = /[\x7f-\x9f\u2028\u2029\p{Bidi_Control}]|(?<=##)\[/gu;

const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

export const jsonLine = (value: unknown) => `${JSON.stringify(value).replace(UNSAFE, escaped)}\n`;

export const isGitHubActions = (env: NodeJS.ProcessEnv) => env.GITHUB_ACTIONS === 'true';

/**
 * Whole lines of plain text, changed so that the runner takes none for a workflow command. It looks for `::name::` at
 * the start of a line, and for `##[name]` anywhere. A backslash breaks both; an invisible character may be ignored.
 * `::stop-commands::` would not do: it would end up in captured output, and the runner reads the two streams apart.
 */
export const escapeWorkflowCommands = (text: string) =>
  text.replace(/^((?:[^\S\n]|\p{Cf})*)(?=::.*::)/gmu, '$1\\').replaceAll('##[', '##\\[');

export function workflowCommand(name: 'group' | 'endgroup' | 'error', text = ''): string {
  return `::${name}::${escapeWorkflowCommands(plainText(text)).replace(/[%\n]/g, encodeURIComponent)}\n`;
}
