import { shellQuoted } from '../../protocol/text.ts';
import type { Launch } from './spec.ts';

/**
 * Runs shell text on a terminal of its own. `script` makes that inside the sandbox, so it can be the command's
 * controlling terminal, which Ctrl-C and /dev/tty need, and no terminal of the host is ever handed in.
 */
export function inTerminal(cmd: string): Launch['argv'] {
  const sized = `stty rows 40 cols 160; exec bash -c -- ${shellQuoted(cmd)}`;
  return process.platform === 'darwin'
    ? ['script', '-q', '/dev/null', 'sh', '-c', sized]
    : ['env', 'SHELL=/bin/sh', 'script', '--quiet', '--return', '--flush', '--command', sized, '/dev/null'];
}
