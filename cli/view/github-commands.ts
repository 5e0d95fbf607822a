import { plainText } from './plain-text.ts';

export const isGitHubActions = (env: NodeJS.ProcessEnv) => env.GITHUB_ACTIONS === 'true';

/**
 * Whole lines of plain text, changed so that the runner takes none for a workflow command. It looks for `::name::` at
 * the start of a line, and for `##[name]` anywhere. A backslash breaks both; an invisible character may be ignored.
 * `::stop-commands::` would not do: it would end up in captured output, and the runner reads the two streams apart.
 */
export const defuse = (text: string) =>
  text.replace(/^((?:[^\S\n]|\p{Cf})*)(?=::.*::)/gmu, '$1\\').replaceAll('##[', '##\\[');

export function workflowCommand(name: 'group' | 'endgroup' | 'error', text = ''): string {
  return `::${name}::${defuse(plainText(text)).replace(/[%\n]/g, encodeURIComponent)}\n`;
}
