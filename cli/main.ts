// The `pawl` program: every command with its flags, and the exit code. What a command does is in commands/.

import { createRequire } from 'node:module';
import { Command, CommanderError, Option } from 'commander';
import { describeError, TurnFailure, UsageError } from '../protocol/errors.ts';
import { turnStatuses } from '../protocol/operations.ts';
import { sandboxModes } from '../protocol/request.ts';
import { skipWasmOptimizer } from './engine.ts';
import {
  integer,
  label,
  maxRounds,
  port,
  withAnswerFlags,
  withApiFlags,
  withConfig,
  withDeliveryFlags,
  withDeliveryGuards,
  withExecFlags,
  withGuards,
  withJson,
  withTurnFlags,
  withWorkerFlags,
  without,
} from './flags.ts';
import { secrets, warn } from './terminal.ts';

const { version } = createRequire(import.meta.url)('pawl/package.json') as { version: string };

/** Takes a command's arguments and then its flags, and returns the exit code. */
type Handler = (...args: never[]) => Promise<number>;

/** Each exports a handler of the command's name. It is imported when it runs, so that no command pays for the others. */
const modules = {
  run: () => import('./commands/run.ts'),
  resume: () => import('./commands/run.ts'),
  exec: () => import('./commands/exec.ts'),
  attach: () => import('./commands/control.ts'),
  steer: () => import('./commands/control.ts'),
  approve: () => import('./commands/control.ts'),
  deny: () => import('./commands/control.ts'),
  abort: () => import('./commands/control.ts'),
  deliver: () => import('./commands/deliver.ts'),
  watch: () => import('./commands/deliver.ts'),
  batch: () => import('./commands/batch.ts'),
  token: () => import('./commands/token.ts'),
  status: () => import('./commands/store.ts'),
  ls: () => import('./commands/store.ts'),
  show: () => import('./commands/show.ts'),
  diff: () => import('./commands/store.ts'),
  doctor: () => import('./commands/doctor.ts'),
  prune: () => import('./commands/store.ts'),
  action: () => import('./commands/action.ts'),
  worker: () => import('./commands/worker.ts'),
  serve: () => import('./commands/serve.ts'),
  dev: () => import('./commands/dev.ts'),
  demo: () => import('./commands/demo.ts'),
};

type Name = keyof typeof modules;

/** A retry changes a turn's settings, but not what it works on or how it is queued. */
const NOT_FOR_RETRY =
  '--id --cd --repo --ref --image --label --watch --max-rounds --task-queue --priority --fairness-key --start-delay'.split(
    ' ',
  );

function createProgram(exitWith: (code: number) => void): Command {
  const program = new Command('pawl')
    .description('Coding-agent turns as durable Temporal workflows.')
    .version(version)
    .configureOutput({ outputError: (text) => warn(text.trimEnd()) })
    .exitOverride();

  /** A subcommand's handler is in its parent's module. */
  const command = (usage: string, description: string, parent = program) =>
    parent
      .command(usage)
      .description(description)
      .action(async (...args: unknown[]) => {
        const name = (args.pop() as Command).name();
        const handlers = (await modules[(parent === program ? name : parent.name()) as Name]()) as Record<
          string,
          Handler
        >;
        exitWith((await handlers[name]?.(...(args as never[]))) ?? 1);
      });

  program.commandsGroup('Turns:');
  withTurnFlags(command('run [prompt]', 'start a turn and follow it; with - or no prompt, read it from stdin'));
  withTurnFlags(command('resume <id> [prompt]', "start a thread's next turn, with its workspace and settings"))
    .option('--update', "first merge the base's new commits into the clone")
    .optionsGroup('Queueing:')
    .addOption(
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

  program.commandsGroup('Pull requests:');
  withDeliveryFlags(
    withConfig(withJson(command('deliver <id>', 'push a finished turn, with no model call'), 'one JSON object')),
  );
  withConfig(
    withJson(
      command('watch <id>', "answer a pull request's checks, reviews and conflicts until it is merged"),
      'one JSON object at the end',
    ),
  )
    .addOption(maxRounds())
    .option('--detach', 'exit, and leave it to the workers')
    .addOption(new Option('--stop', 'start no more rounds').conflicts(['detach', 'maxRounds']));

  program.commandsGroup('Batches:');
  const batch = program
    .command('batch')
    .description('run one change in many repositories, or a list of tasks, as one job');
  const runBatch = command('run [prompt]', 'start a turn for each line of a file, and follow them', batch)
    .addOption(
      new Option('--repos <file>', 'one URL a line, with an optional ref; - for stdin').conflicts([
        'tasks',
        'cd',
        'repo',
      ]),
    )
    .option('--tasks <file>', "one turn's input a line, as JSON, with an optional name; - for stdin")
    .option('--dry-run', 'check the file, the repositories and the settings, and spend nothing');
  without(withGuards(withTurnFlags(runBatch)), '--start-delay');
  const retryBatch = command('retry <id>', 'resume what failed or was aborted, and start what was skipped', batch);
  without(
    withGuards(withTurnFlags(retryBatch.option('--fatal', 'also resume the items that were Fatal'))),
    ...NOT_FOR_RETRY,
  );
  const deliverBatch = command('deliver <id> [items...]', 'push the items that succeeded, or those named', batch);
  withDeliveryGuards(
    withDeliveryFlags(withConfig(withJson(deliverBatch))).option('--detach', 'exit, and leave it to the workers'),
  );
  withConfig(
    withJson(
      command('show <id>', 'print the outcome, with failures by cause and equal diffs together', batch),
      'one JSON object',
    ),
  )
    .addOption(new Option('--csv', 'print a row for each item').conflicts('json'))
    .option('--refresh', 'first look up the open pull requests');
  withJson(command('ls', 'list batches, newest first', batch), 'one JSON array').option(
    '--limit <count>',
    'how many, at most 1000',
    integer(1, 1000),
    100,
  );
  withConfig(withJson(command('attach <id>', 'follow a batch; a signal only detaches', batch)));
  withConfig(command('abort <id>', 'stop its running turns, and skip the rest', batch));

  program.commandsGroup('Operating:');
  withJson(command('ls', 'list turns, newest first'), 'one JSON array')
    .addOption(new Option('--status <status>', 'only turns in this state').choices(turnStatuses))
    .option('--thread <id>', "only this thread's turns")
    .option('--label <name=value>', 'only turns with this label; may be repeated', label)
    .option('--latest', "only each thread's latest turn")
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
    .option('--provider <name>', 'send this provider one small request with a tool call')
    .option('--model <name>', 'the model to send it to')
    .option('--task-queue <name>', 'the queue whose workers to look for')
    .option('--client', 'leave out the provider and the sandbox, which only a worker needs');

  const token = program.command('token').description("manage the API's named tokens");
  command('create <name>', 'print a new token, once', token)
    .requiredOption('--role <role...>', 'viewer, submitter, approver or admin')
    .option('--team <team>', "it then sees only that team's turns")
    .option('--expires <duration>', 'such as 90d (default: never)');
  withJson(command('ls', 'list the tokens', token), 'one JSON array');
  command('revoke <name>', 'make a token stop working, and end its streams', token);

  program.commandsGroup('Services:');
  withWorkerFlags(command('worker', 'serve a task queue of a Temporal cluster; SIGTERM drains')).option(
    '--task-queue <name>',
    'default: $PAWL_TASK_QUEUE, else pawl',
  );
  withApiFlags(command('serve', 'serve the HTTP API and the console of a Temporal cluster; needs a token'));
  withApiFlags(withWorkerFlags(command('dev', 'run a local Temporal with its web UI, a worker and the API')))
    .option('--temporal-port <port>', "Temporal's port", port, 7233)
    .option('--ui-port <port>', "the port of Temporal's web UI", port, 8233);

  program.commandsGroup('GitHub Actions:');
  command('action', "the script of pawl's action; reads its inputs from the environment");

  program.commandsGroup('Getting started:');
  withJson(command('demo', 'run a real turn against a scripted model; needs no key'))
    .option('--console', 'open the web console on a few such turns')
    .addOption(
      new Option('--sandbox <mode>', 'for machines where the sandbox cannot start').choices(sandboxModes.slice(1)),
    );

  return program;
}

// A reader that goes away, as `head` does, must not take the turn with it.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

/** Ctrl-Z waits until this process holds no lock that other commands need. Short ones never span a turn of the event loop. */
function suspendSafely(): void {
  let isPending = false;
  const suspend = () => {
    // With no listener, the signal does what it always does. This returns when the process is resumed.
    process.off('SIGTSTP', listener).kill(process.pid, 'SIGTSTP');
    process.on('SIGTSTP', listener);
    isPending = false;
  };
  const listener = () => {
    isPending = true;
    void import('../workers/local/suspend.ts').then(({ betweenTransactions }) =>
      betweenTransactions(() => isPending && suspend()),
    );
  };
  process.on('SIGTSTP', listener).on('SIGCONT', () => (isPending = false));
}

async function main(): Promise<number> {
  let exitCode = 0;
  try {
    await createProgram((code) => (exitCode = code)).parseAsync();
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    warn(`pawl: ${secrets.redact(describeError(error))}`);
    // Anything else is Temporal or the store failing under a turn that may be fine: the same command carries on.
    return error instanceof UsageError || error instanceof TurnFailure ? 2 : 75;
  }
}

skipWasmOptimizer();
suspendSafely();
const exitCode = await main();
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))));
process.exit(exitCode);
