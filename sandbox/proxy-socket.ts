// How a sandbox without a route reaches its proxy. A socket stays in the network namespace that it was made in, so a
// short-lived process listens inside, hands the socket to the supervisor, and exits before the exec loop starts.
import type { ChildProcess } from 'node:child_process';
import { Server } from 'node:net';
import { parseHostPattern } from '../protocol/network.ts';
import type { Argv } from './messages.ts';

/** Every sandbox has its own loopback, so one port serves all. No common development server wants this one. */
const PORT = 31_283;
/** The supervisor's IPC channel, after SECCOMP_FD and STATUS_FD. */
const CHANNEL_FD = 5;
const LOOPBACK = ['localhost', '127.0.0.1', '::1'];

const HAND_OVER = `const server = require('node:net').createServer();
process.on('disconnect', () => process.exit());
server.listen(${PORT}, '127.0.0.1', () => process.send('listening', server));`;

// The loop inherits neither the channel nor the variables that name it.
const THEN_RUN = `/usr/bin/env -i NODE_CHANNEL_FD=${CHANNEL_FD} "$1" -e "$2" </dev/null || exit 1
shift 2; unset NODE_CHANNEL_FD NODE_CHANNEL_SERIALIZATION_MODE; exec "$@" ${CHANNEL_FD}>&-`;

/** The sandbox's first program, where it has a proxy. */
export function withProxySocket(argv: Argv): Argv {
  return ['/bin/sh', '-c', THEN_RUN, 'sh', process.execPath, HAND_OVER, ...argv];
}

/** The supervisor's side. Once the channel is closed, the loop starts. */
export function receiveProxySocket(sandbox: ChildProcess, serve: (socket: Server) => void): void {
  sandbox.once('message', (_message, handle) => {
    if (handle instanceof Server) serve(handle);
    if (sandbox.connected) sandbox.disconnect();
  });
}

/** A loopback name that is listed means the host's. The others keep meaning the sandbox's own. */
export function proxyVariables(allowHosts: readonly string[]): Record<string, string> {
  const listed = allowHosts.map((entry) => parseHostPattern(entry)?.host);
  const url = `http://127.0.0.1:${PORT}`;
  const direct = LOOPBACK.filter((host) => !listed.includes(host)).join(',');
  const variables = { HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: direct };
  const lowerCase = Object.entries(variables).map(([name, value]) => [name.toLowerCase(), value] as const);
  return { ...variables, ...Object.fromEntries(lowerCase), NODE_USE_ENV_PROXY: '1' };
}
