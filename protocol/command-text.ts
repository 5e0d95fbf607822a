/** What the model reads of a command, in the layout that models know from Codex. */
export const commandText = (wallMs: number, status: string[], output: string): string =>
  [`Wall time: ${(wallMs / 1000).toFixed(3)} seconds`, ...status, 'Output:', output].join('\n');

/** All of such a text that comes before the output, with the few lines that pawl may have put in front. */
export const COMMAND_HEADER = /^(?:.*\n){0,3}?Wall time: .*\n(?:.*\n)*?Output:(?:\n|$)/;
