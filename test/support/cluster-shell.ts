import { randomUUID } from 'node:crypto';
import { Shell } from './cli.ts';
import { until } from './scratch.ts';

/** A Shell whose commands use the tests' Temporal server, on a task queue of their own. */
export class ClusterShell extends Shell {
  constructor(model) {
    super(model);
    this.env.TEMPORAL_ADDRESS = process.env.TEST_TEMPORAL_ADDRESS;
    this.env.PAWL_TASK_QUEUE = `test-${randomUUID()}`;
  }
}

/** Waits until a command has printed `text`, and fails if it ends first. */
export async function printed(command, text) {
  const hasPrinted = () => (command.stdout + command.stderr).includes(text);
  await until(text, () => hasPrinted() || command.code !== undefined);
  if (!hasPrinted()) throw new Error(`Exit ${command.code} before "${text}".\n${command.stderr}`);
  return command;
}
