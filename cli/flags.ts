import { InvalidArgumentError, Option, type Command } from 'commander';
import { parseDuration } from '../protocol/duration.ts';
import { approvalPolicies, reviewers, sandboxModes, type SandboxMode } from '../protocol/request.ts';

export const integer = (least: number, most: number) => (text: string) => {
  const value = /^\d[\d_]*$/.test(text) ? Number(text.replaceAll('_', '')) : NaN;
  if (!(value >= least && value <= most))
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  return value;
};

export const port = integer(1, 65_535);

function dollars(text: string): number {
  const value = /^\$?(\d+\.?\d*|\.\d+)$/.test(text) ? Number(text.replace('$', '')) : 0;
  if (!value) throw new InvalidArgumentError('It must be an amount of US dollars above zero, such as 5 or 0.25.');
  return value;
}

function milliseconds(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new InvalidArgumentError('It must be a duration, such as 90s, 10m or 2h.');
  return ms;
}

export function label(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value = ''] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (!name) throw new InvalidArgumentError('It must be NAME=VALUE.');
  return { ...earlier, [name]: value };
}

function httpUrl(text: string): string {
  if (!/^https?:\/\//.test(text) || !URL.canParse(text))
    throw new InvalidArgumentError('It must be an http or https URL.');
  return text;
}

const repeated = (value: string, earlier: string[] = []) => [...earlier, value];

export const withJson = (command: Command, what = 'one event a line') => command.option('--json', `print ${what}`);

export const withConfig = (command: Command) =>
  command.option('--config <file>', 'the configuration file (default: $PAWL_CONFIG)');

export const maxRounds = () =>
  new Option('--max-rounds <count>', 'how many more turns a watch may start (default: 5)').argParser(integer(0, 100));

export const withDeliveryFlags = (command: Command) =>
  command
    .option('--pr', "push, and open the thread's pull request")
    .option('--branch <name>', "default: pawl/ and the thread's id")
    .option('--base <name>', 'the branch to merge into (default: the one that was cloned)')
    .option('--title <text>', "default: from the model's answer")
    .option('--draft', 'open it as a draft')
    .option('--watch', 'open it, and follow it until it is merged')
    .addOption(maxRounds());

export const withTurnFlags = (command: Command) =>
  withDeliveryFlags(
    withWorkFlags(command)
      .optionsGroup('Delivery:')
      .option('--push', "push a successful turn's change to the thread's branch")
      .option('--no-push', 'push nothing, whatever earlier turns did'),
  );

const withWorkFlags = (command: Command) =>
  withConfig(withJson(command))
    .option('--id <id>', 'an idempotency key: the same id and request runs once')
    .option('--detach', 'print the id and exit, without following the turn')
    .optionsGroup('Workspace:')
    .addOption(new Option('--cd <dir>', 'the folder to work in (default: .)').conflicts('repo'))
    .option('--repo <url>', 'a repository to clone instead')
    .option('--ref <ref>', 'its branch, tag or commit')
    .option('--subdir <path>', 'the folder of the workspace to start in')
    .addOption(
      new Option('--sandbox <mode>', 'what commands may touch (default: workspace-write)').choices(sandboxModes),
    )
    .option('--environment <name>', "an environment of the configuration (default: the repository's)")
    .optionsGroup('Model:')
    .option('--model <name>', 'the model')
    .option('--provider <name>', 'a provider of the configuration')
    .option('--reasoning-effort <level>', 'none, minimal, low, medium, high, xhigh or max')
    .option('--image <file>', 'an image to go with the prompt; may be repeated', repeated)
    .option('--output-schema <file>', 'a JSON Schema that the final answer must fit')
    .optionsGroup('Checks:')
    .option('--setup <cmd>', 'runs in the sandbox before the model does')
    .option('--check <cmd>', 'must pass before the turn can succeed')
    .optionsGroup('Approvals:')
    .addOption(new Option('--approval <policy>', 'when to ask (default: never)').choices(approvalPolicies))
    .addOption(new Option('--reviewer <who>', 'who answers (default: user)').choices(reviewers))
    .option('--approval-timeout <duration>', 'refuse a request that nobody answers (default: 1h)')
    .optionsGroup('Budgets:')
    .option('--max-steps <count>', 'default: 500', integer(1, 1e9))
    .option('--token-budget <count>', 'uncached input plus output (default: none)', integer(1, 1e15))
    .option('--max-cost <dollars>', "needs the model's prices (default: the worker's max_cost)", dollars)
    .option('--timeout <duration>', 'time on the model and on tools (default: 2h)')
    .option('--wait-for-provider <duration>', 'sleep up to this long in all while the provider is unavailable')
    .optionsGroup('Queueing:')
    .option('--task-queue <name>', 'default: $PAWL_TASK_QUEUE, else pawl')
    .option('--priority <1-5>', '1 goes first (default: 3)', integer(1, 5))
    .option('--fairness-key <key>', 'turns of different keys share the workers evenly')
    .option('--start-delay <duration>', 'start only after this long')
    .option('--label <name=value>', 'a label; may be repeated', label);

export const withDeliveryGuards = (command: Command) =>
  command
    .optionsGroup('Guards:')
    .option('--concurrency <count>', 'how many items at once (default: 8)', integer(1, 1000))
    .option('--max-failures <count>', 'skip the rest once this many have failed', integer(1, 1e6))
    .option('--max-open-prs <count>', 'hold the rest back while this many pull requests are open', integer(1, 1e6));

export const withGuards = (command: Command) =>
  withDeliveryGuards(command)
    .option('--canary <count>', 'this many must succeed before any other starts', integer(0, 1e6))
    .option('--total-cost <dollars>', 'skip the rest once the batch has cost this much', dollars);

/** Takes away flags that mean nothing for this command. */
export function without(command: Command, ...flags: string[]): Command {
  Object.assign(command, { options: command.options.filter(({ long = '' }) => !flags.includes(long)) });
  return command;
}

export const withWorkerFlags = (command: Command) =>
  withConfig(command)
    .option('--tools <file>', 'a module that exports tools from defineTool, and hooks')
    .option('--concurrency <turns>', 'overrides [worker] max_active_turns', integer(1, 1000))
    .option('--grace <duration>', 'how long running tools get to finish after SIGTERM (default: 30s)', milliseconds)
    .option('--health-port <port>', 'serve /healthz, /readyz and /metrics', port)
    .option('--health-host <address>', 'where to serve them (default: 127.0.0.1)');

export const withAnswerFlags = (command: Command) =>
  command
    .option('--reason <text>', 'why')
    .option('--for-thread', 'give the same answer to the same request for the rest of the thread')
    .option('--by <name>', 'who decided (default: your user name)');

export const withApiFlags = (command: Command) =>
  command
    .option('--host <address>', "the API's address", '127.0.0.1')
    .option('--port <port>', "the API's port", port, 8780)
    .option('--max-streams <count>', 'how many event streams may be open (default: 256)', integer(1, 100_000))
    .option('--rate-limit <count>', 'requests a minute for each named token (default: 1200)', integer(1, 1e9))
    .option('--temporal-ui <url>', "the address of Temporal's UI, for the console's links", httpUrl);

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
