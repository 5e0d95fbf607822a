import { rmSync } from 'node:fs';

export default async function stopServers() {
  const { home, server } = globalThis.testServers;
  await server.leave();
  rmSync(home, { recursive: true, force: true });
}
