import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { sandboxModes } from '../protocol/sandbox.ts';
import type { RunFlags, TurnFlags } from './commands/run.ts';
import type { CommonFlags } from './session.ts';

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

const withJson = (command: Command) => command.option('--json', 'print one event a line');
const withConfig = (command: Command) =>
  command.option('--config <file>', 'the configuration file (default: $PAWL_CONFIG)');

const withTurnFlags = (command: Command) =>
  withConfig(withJson(command))
    .option('--id <id>', 'an idempotency key: the same id and request runs once')
    .option('--model <name>', 'the model')
    .option('--provider <name>', 'a provider of the configuration')
    .addOption(
      new Option('--sandbox <mode>', 'what commands may touch (default: workspace-write)').choices(sandboxModes),
    );

/** Each command imports its code when it runs, so that none pays for the others. */
export function createProgram(exitWith: (code: number) => void): Command {
  const program = new Command('pawl')
    .description('Coding-agent turns as durable Temporal workflows.')
    .version(version)
    .exitOverride();
  const command = (usage: string, description: string) => program.command(usage).description(description);

  withTurnFlags(command('run [prompt]', 'start a turn and follow it; with - or no prompt, read it from stdin'))
    .option('--cd <dir>', 'the folder to work in (default: .)')
    .action(async (prompt: string | undefined, flags: RunFlags) =>
      exitWith(await (await import('./commands/run.ts')).run(prompt, flags)),
    );

  withTurnFlags(
    command('resume <id> [prompt]', "start the next turn of a thread, with the thread's workspace and settings"),
  )
    .option('--cd <dir>', "must be the thread's folder, if given")
    .action(async (id: string, prompt: string | undefined, flags: TurnFlags) =>
      exitWith(await (await import('./commands/run.ts')).resume(id, prompt, flags)),
    );

  withConfig(withJson(command('attach <id>', 'follow a turn from its first event; a signal only detaches'))).action(
    async (id: string, flags: CommonFlags) => exitWith(await (await import('./commands/attach.ts')).attach(id, flags)),
  );

  withConfig(command('abort <id>', 'stop a turn, and wait until nothing of it is running')).action(
    async (id: string, flags: CommonFlags) => exitWith(await (await import('./commands/abort.ts')).abort(id, flags)),
  );

  withJson(command('demo', 'run a real turn against a scripted model; needs no key'))
    .addOption(
      new Option('--sandbox <mode>', 'for machines where the sandbox cannot start').choices(sandboxModes.slice(1)),
    )
    .action(async (flags: TurnFlags) => exitWith(await (await import('./commands/demo.ts')).demo(flags)));

  return program;
}
