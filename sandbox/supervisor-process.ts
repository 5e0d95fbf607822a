// The program behind `Supervisor`. It outlives its worker just long enough to end that worker's commands.
import { Execution } from './execution.ts';
import type { Report, Request, StartRequest } from './messages.ts';
import { closeInheritedDescriptors } from './processes.ts';
import { withoutOutput } from './spec.ts';

const running = new Map<string, Execution>();
let unsent = 0;
let closing = false;

function report(message: Report): void {
  unsent++;
  // The callback also takes the error of writing to a dead worker.
  process.send?.(message, () => {
    unsent--;
    exitWhenDone();
  });
}

function start(request: StartRequest): void {
  const { id } = request;
  if (closing) return report({ type: 'ended', id, result: withoutOutput({ kind: 'stopped' }) });
  const execution = new Execution(request, report);
  running.set(id, execution);
  // A rejection is a bug. It ends this process, and the worker then sweeps up.
  void execution.result.then((result) => {
    running.delete(id);
    report({ type: 'ended', id, result });
  });
}

function close(): void {
  closing = true;
  for (const execution of running.values()) execution.interrupt('stopped');
  exitWhenDone();
}

function exitWhenDone(): void {
  if (closing && running.size === 0 && (unsent === 0 || !process.connected)) process.exit(0);
}

function handle(request: Request): void {
  switch (request.type) {
    case 'start':
      return start(request);
    case 'renew':
      return running.get(request.id)?.renew(request.expiresAt);
    case 'write':
      return running.get(request.id)?.write(request.text);
    case 'read':
      return report({ type: 'output', id: request.id, output: running.get(request.id)?.read() ?? '' });
    case 'stop':
      return running.get(request.id)?.interrupt('stopped');
    case 'close':
      return close();
  }
}

closeInheritedDescriptors();
// The worker may have died while this file was loading.
if (!process.connected) close();
for (const event of ['disconnect', 'SIGTERM', 'SIGINT', 'SIGHUP']) process.on(event, close);
process.on('message', handle);
