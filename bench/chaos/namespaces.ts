// The run has a network, mounts and processes of its own, so it touches none of the machine's and leaves none behind.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';

const isRoot = process.getuid?.() === 0;
/** An ordinary user stays that user, since PostgreSQL refuses to be root, but has root's rights over the namespaces. */
const USER = isRoot ? [] : ['--map-current-user', '--keep-caps'];
/** When the first process of a PID namespace ends, the kernel ends all the others. */
const NAMESPACES = [...USER, '--net', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc'];
/** The shell stays as that first process, to reap orphans. */
const INIT = ['sh', '-c', 'ip link set lo up && "$@"; exit $?', 'sh'];
const PROBE = 'ip link add name near type veth peer name far && ip rule add ipproto tcp dport 1 blackhole';

/** Goes before a command that must not have those rights. bubblewrap refuses to start with them. */
export const WITHOUT_RIGHTS = isRoot ? [] : ['setpriv', '--inh-caps=-all', '--ambient-caps=-all'];

/** Calls `install` while there is a network, and starts this program again in namespaces. It returns only in there. */
export async function enterNamespaces(install: () => unknown): Promise<void> {
  if (process.env.CHAOS_IS_INSIDE) {
    // The pipe closes however the outer process ends, even by SIGKILL.
    process.stdin.on('end', () => process.kill(process.pid, 'SIGTERM')).resume();
    return;
  }
  const env = { ...process.env, CHAOS_IS_INSIDE: '1', PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
  try {
    probe(env);
    await install();
  } catch (error) {
    console.error(`The run cannot start. ${(error as Error).message}`);
    process.exit(2);
  }
  const child = spawn('unshare', [...NAMESPACES, ...INIT, ...process.argv], {
    env,
    stdio: ['pipe', 'inherit', 'inherit'],
    detached: true,
  });
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => child.stdin.destroy());
  await once(child, 'exit');
  process.exit(child.exitCode ?? 2);
}

function probe(env: NodeJS.ProcessEnv): void {
  const { status, stderr, error } = spawnSync('unshare', [...NAMESPACES, 'sh', '-c', PROBE], { env, encoding: 'utf8' });
  if (status === 0) return;
  throw new Error(
    'It needs Linux with util-linux and iproute2, and either root or unprivileged user namespaces, ' +
      `to make a network of its own: ${error?.message ?? stderr.trim()}`,
  );
}
