import { CommanderError } from 'commander';
import { describeError, TurnFailure, UsageError } from '../protocol/errors.ts';
import { createProgram } from './program.ts';
import { secrets, warn } from './terminal.ts';

// A reader that goes away, as `head` does, must not take the turn with it.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

async function run(): Promise<number> {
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

const exitCode = await run();
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))));
process.exit(exitCode);
