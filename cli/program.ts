import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { sandboxModes } from '../protocol/sandbox.ts';
import { port, withConfig, withJson, withTurnFlags, withWorkerFlags } from './flags.ts';

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

/** Takes a command's arguments and then its flags, and returns the exit code. */
type Handler = (...args: never[]) => Promise<number>;

export function createProgram(exitWith: (code: number) => void): Command {
  const program = new Command('pawl')
    .description('Coding-agent turns as durable Temporal workflows.')
    .version(version)
    .exitOverride();

  /** A command imports its code when it runs, so that none pays for the others. */
  const command = (usage: string, description: string, load: () => Promise<Handler>) =>
    program
      .command(usage)
      .description(description)
      .action(async (...args: unknown[]) => exitWith(await (await load())(...(args.slice(0, -1) as never[]))));

  program.commandsGroup('Turns:');
  withTurnFlags(
    command(
      'run [prompt]',
      'start a turn and follow it; with - or no prompt, read it from stdin',
      async () => (await import('./commands/run.ts')).run,
    ),
  );
  withTurnFlags(
    command(
      'resume <id> [prompt]',
      "start the next turn of a thread, with the thread's workspace and settings",
      async () => (await import('./commands/run.ts')).resume,
    ),
  ).addOption(
    new Option('--if-busy <what>', 'if a turn of the thread is still running (default: reject)').choices([
      'reject',
      'queue',
      'replace',
    ]),
  );
  command(
    'steer <id> <text>',
    "add a message before a turn's next step",
    async () => (await import('./commands/steer.ts')).steer,
  );
  withConfig(
    withJson(
      command(
        'attach <id>',
        'follow a turn from its first event; a signal only detaches',
        async () => (await import('./commands/attach.ts')).attach,
      ),
    ),
  );
  withConfig(
    command(
      'abort <id>',
      'stop a turn, and wait until nothing of it is running',
      async () => (await import('./commands/abort.ts')).abort,
    ),
  );
  withJson(
    command(
      'status <id>',
      'say where a turn stands, and what it waits on',
      async () => (await import('./commands/status.ts')).status,
    ),
    'one JSON object',
  );

  program.commandsGroup('Services:');
  withWorkerFlags(
    command(
      'worker',
      'serve a task queue of a Temporal cluster; SIGTERM drains',
      async () => (await import('./commands/worker.ts')).worker,
    ),
  ).option('--task-queue <name>', 'default: $PAWL_TASK_QUEUE, else pawl');
  withWorkerFlags(
    command(
      'dev',
      'run a local Temporal with its web UI, and a worker',
      async () => (await import('./commands/dev.ts')).dev,
    ),
  )
    .option('--temporal-port <port>', "Temporal's port", port, 7233)
    .option('--ui-port <port>', "the port of Temporal's web UI", port, 8233);

  program.commandsGroup('Getting started:');
  withJson(
    command(
      'demo',
      'run a real turn against a scripted model; needs no key',
      async () => (await import('./commands/demo.ts')).demo,
    ),
  ).addOption(
    new Option('--sandbox <mode>', 'for machines where the sandbox cannot start').choices(sandboxModes.slice(1)),
  );

  return program;
}
