import { rmSync } from 'node:fs';

export default async function stopServers() {
  const { home, server, postgres } = globalThis.testServers;
  await Promise.all([server.leave(), postgres.remove()]);
  rmSync(home, { recursive: true, force: true });
}
