// What the workload needs in the workers' configuration.
import path from 'node:path';
import type { ConfigInput } from 'pawl';
import { PACKAGE } from '../shared/programs.ts';
import type { Receiver } from './webhooks.ts';

export const ENVIRONMENT = 'service';
/** What the environment's setup makes. */
export const INSTALLED = 'installed';
/** The environment's service keeps writing here. A turn links it to a file of its own. */
export const SERVICE_LOG = '/tmp/service.log';

const script = (name: string) => path.join(PACKAGE, 'bench/chaos', name);

interface Services {
  marks: string;
  forgeUrl: string;
  forgeToken: string;
  receiver: Receiver;
}

export function configure({ marks, forgeUrl, forgeToken, receiver }: Services) {
  // A hook that matched commands, or a Stop hook, would slow every turn.
  const hooks = [{ matcher: '^write_file$', command: `bash '${script('hook.sh')}' ${marks}` }];
  const config: ConfigInput = {
    hooks: { PreToolUse: hooks, PostToolUse: hooks },
    mcp_servers: { marks: { command: 'bash', args: [script('mcp-server.sh'), marks] } },
    environments: {
      [ENVIRONMENT]: {
        setup: `read -r thread < thread; echo "$thread-setup" >> "${marks}/$thread.marks"; sleep 0.5; touch ${INSTALLED}`,
        cache_key: ['lock'],
        start: `while :; do echo >> ${SERVICE_LOG}; sleep 0.1; done &`,
      },
    },
    forges: {
      gitea: { kind: 'gitea', url: forgeUrl, token_env: 'FORGE_TOKEN', poll_interval: '1s', writes_per_minute: 6000 },
    },
    webhooks: [{ url: receiver.url, secret_env: 'WEBHOOK_SECRET' }],
    // A folder's host never comes back once its disk is deleted.
    worker: { wait_for_host: '15s' },
  };
  return { config, env: { FORGE_TOKEN: forgeToken, WEBHOOK_SECRET: receiver.secret } };
}
