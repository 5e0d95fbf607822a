import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { turnStatuses } from '../protocol/operations.ts';
import { sandboxModes } from '../protocol/request.ts';
import { withExecFlags } from './exec/flags.ts';
import {
  integer,
  label,
  port,
  withAnswerFlags,
  withApiFlags,
  withConfig,
  withJson,
  withTurnFlags,
  withWorkerFlags,
} from './flags.ts';
import { warn } from './terminal.ts';

const { version } = createRequire(import.meta.url)('pawl/package.json') as { version: string };

/** Takes a command's arguments and then its flags, and returns the exit code. */
type Handler = (...args: never[]) => Promise<number>;

/** Each exports a handler of the command's name. It is imported when it runs, so that no command pays for the others. */
const modules = {
  run: () => import('./commands/run.ts'),
  resume: () => import('./commands/run.ts'),
  exec: () => import('./commands/exec.ts'),
  attach: () => import('./commands/attach.ts'),
  steer: () => import('./commands/steer.ts'),
  approve: () => import('./commands/decide.ts'),
  deny: () => import('./commands/decide.ts'),
  abort: () => import('./commands/abort.ts'),
  status: () => import('./commands/status.ts'),
  ls: () => import('./commands/ls.ts'),
  show: () => import('./commands/show.ts'),
  diff: () => import('./commands/diff.ts'),
  doctor: () => import('./commands/doctor.ts'),
  prune: () => import('./commands/prune.ts'),
  action: () => import('./commands/action.ts'),
  worker: () => import('./commands/worker.ts'),
  serve: () => import('./commands/serve.ts'),
  dev: () => import('./commands/dev.ts'),
  demo: () => import('./commands/demo.ts'),
};

type Name = keyof typeof modules;

export function createProgram(exitWith: (code: number) => void): Command {
  const program = new Command('pawl')
    .description('Coding-agent turns as durable Temporal workflows.')
    .version(version)
    .configureOutput({ outputError: (text) => warn(text.trimEnd()) })
    .exitOverride();

  const command = (usage: `${Name}${'' | ` ${string}`}`, description: string) =>
    program
      .command(usage)
      .description(description)
      .action(async (...args: unknown[]) => {
        const name = (args.pop() as Command).name() as Name;
        const handlers = (await modules[name]()) as Record<string, Handler>;
        exitWith((await handlers[name]?.(...(args as never[]))) ?? 1);
      });

  program.commandsGroup('Turns:');
  withTurnFlags(command('run [prompt]', 'start a turn and follow it; with - or no prompt, read it from stdin'));
  withTurnFlags(
    command('resume <id> [prompt]', "start a thread's next turn, with its workspace and settings"),
  ).addOption(
    new Option('--if-busy <what>', 'if a turn is still running (default: reject)').choices([
      'reject',
      'queue',
      'replace',
    ]),
  );
  withExecFlags(command('exec [prompt...]', 'run a turn with the flags and JSON lines of codex exec'));
  withConfig(withJson(command('attach <id>', 'follow a turn from its first event; a signal only detaches')));
  command('steer <id> <text>', "add a message before a turn's next step");
  withAnswerFlags(command('approve <id> <approval>', 'allow what a turn asks for'));
  withAnswerFlags(command('deny <id> <approval>', 'refuse it; the model reads the reason'));
  withConfig(command('abort <id>', 'stop a turn, and wait until nothing of it is running'));
  withJson(command('status <id>', 'say where a turn stands, and what it waits on'), 'one JSON object');

  program.commandsGroup('Operating:');
  withJson(command('ls', 'list turns, newest first'), 'one JSON array')
    .addOption(new Option('--status <status>', 'only turns in this state').choices(turnStatuses))
    .option('--thread <id>', "only this thread's turns")
    .option('--label <name=value>', 'only turns with this label; may be repeated', label)
    .option('--limit <count>', 'how many, at most 1000', integer(1, 1000), 100)
    .option('--before <id>', 'the next page: turns that are older than this one');
  withJson(command('show <id>', "print a turn's outcome, timeline and diff"), 'one JSON object').addOption(
    new Option('--html', 'print one self-contained page').conflicts('json'),
  );
  command('diff <id>', "print the thread's whole change up to a turn, for git apply").option(
    '--turn',
    "only that turn's change",
  );
  withJson(command('prune', 'remove old threads from the store'), 'one JSON object')
    .requiredOption('--older-than <duration>', 'how long ago their last turn ended, such as 30d')
    .option('--dry-run', 'only list them');

  withConfig(withJson(command('doctor', 'check the set-up, with a remedy for each failure'), 'one JSON array'))
    .option('--provider <name>', 'the provider to check (default: the usual one)')
    .option('--task-queue <name>', 'the queue whose workers to look for')
    .option('--client', 'leave out the provider and the sandbox, which only a worker needs');

  program.commandsGroup('Services:');
  withWorkerFlags(command('worker', 'serve a task queue of a Temporal cluster; SIGTERM drains')).option(
    '--task-queue <name>',
    'default: $PAWL_TASK_QUEUE, else pawl',
  );
  withApiFlags(command('serve', 'serve the HTTP API of a Temporal cluster; needs PAWL_API_TOKEN'));
  withApiFlags(withWorkerFlags(command('dev', 'run a local Temporal with its web UI, a worker and the API')))
    .option('--temporal-port <port>', "Temporal's port", port, 7233)
    .option('--ui-port <port>', "the port of Temporal's web UI", port, 8233);

  program.commandsGroup('GitHub Actions:');
  command('action', "the script of pawl's action; reads its inputs from the environment");

  program.commandsGroup('Getting started:');
  withJson(command('demo', 'run a real turn against a scripted model; needs no key')).addOption(
    new Option('--sandbox <mode>', 'for machines where the sandbox cannot start').choices(sandboxModes.slice(1)),
  );

  return program;
}
