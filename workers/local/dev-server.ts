import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';

/** Without these, the server's own throttles cost 200 ms a step and stretch a 200 ms retry delay to a second. */
export const tunedSettings = {
  'history.transferProcessorMaxPollRPS': 2000,
  'history.timerProcessorMaxPollRPS': 2000,
  'history.timerProcessorMaxTimeShift': '20ms',
  'system.enableActivityEagerExecution': true,
};

export function devServerArgs({ port, database }: { port: number; database: string }): string[] {
  return [
    ['server', 'start-dev', '--headless', '--ip', '127.0.0.1', '--port', String(port), '--log-level', 'error'],
    ['--db-filename', database, '--sqlite-pragma', 'journal_mode=WAL'],
    ...Object.entries(tunedSettings).map(([key, value]) => [
      '--dynamic-config-value',
      `${key}=${JSON.stringify(value)}`,
    ]),
  ].flat();
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
