import { Option, type Command } from 'commander';
import { sandboxModes, type SandboxMode } from '../../protocol/request.ts';
import { repeated } from '../flags.ts';

export interface ExecFlags {
  json?: boolean;
  config?: string[];
  model?: string;
  sandbox?: SandboxMode;
  cd?: string;
  addDir?: string[];
  image?: string[];
  outputSchema?: string;
  outputLastMessage?: string;
  color?: 'auto' | 'never';
  last?: boolean;
  all?: boolean;
}

const shorthand = (flag: string, sandbox: SandboxMode) =>
  new Option(flag, `the same as --sandbox ${sandbox}`).implies({ sandbox });

/** `resume` is an operand rather than a subcommand, so that flags mean the same on either side of it. */
export const withExecFlags = (command: Command) =>
  command
    .usage('[options] [prompt]\n       pawl exec [options] resume <thread>|--last [prompt]')
    // Unlike the program's own override this one returns, and commander then exits 1 for bad usage.
    .exitOverride(() => {})
    .option('--json', 'print the JSON lines of codex exec')
    .addOption(new Option('--experimental-json').implies({ json: true }).hideHelp())
    .option('-c, --config <key=value>', 'a Codex setting, with a TOML value; may be repeated', repeated)
    .option('-m, --model <name>', 'the model')
    .addOption(new Option('-s, --sandbox <mode>', 'what commands may touch (default: read-only)').choices(sandboxModes))
    .addOption(shorthand('--full-auto', 'workspace-write').conflicts('dangerouslyBypassApprovalsAndSandbox'))
    .addOption(shorthand('--dangerously-bypass-approvals-and-sandbox', 'danger-full-access'))
    .option('-C, --cd <dir>', 'the folder to work in (default: .)')
    .option('--add-dir <dir>', 'another writable folder; may be repeated', repeated)
    .option('-i, --image <file>', 'an image to go with the prompt; may be repeated', repeated)
    .option('--output-schema <file>', 'a JSON Schema that the final answer must fit')
    .option('-o, --output-last-message <file>', 'also write the final answer to this file')
    .addOption(new Option('--color <when>', 'colour on a terminal (default: auto)').choices(['auto', 'never']))
    .option('--skip-git-repo-check', 'changes nothing: pawl works in any folder')
    .option('--last', "with resume: the folder's latest thread")
    .option('--all', 'with resume --last: the latest thread of any folder');
