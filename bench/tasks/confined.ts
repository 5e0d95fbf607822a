import { findProgram } from '../shared/programs.ts';

/** The command, able to write only to these folders. For what runs a model's code and has no sandbox of its own. */
export function confined(folders: string[], command: string[]): [string, ...string[]] {
  const sandbox = '--ro-bind / / --dev /dev --unshare-pid --die-with-parent --cap-drop ALL'.split(' ');
  return [findProgram('bwrap'), ...sandbox, ...folders.flatMap((folder) => ['--bind', folder, folder]), ...command];
}
