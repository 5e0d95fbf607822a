import { print } from '../terminal.ts';
import { isGitHubActions } from './github-commands.ts';
import { layOut, type Line } from './line.ts';
import { Screen } from './screen.ts';

/** Writes a finished report to stdout. `print` is what makes text safe for a runner's log. */
export function printLines(lines: Line[]): void {
  if (!isGitHubActions(process.env)) return new Screen(process.stdout, process.env).draw(lines);
  print(lines.flatMap((line) => layOut(line, { columns: Infinity, colour: false })).join('\n'));
}
