import { createHmac } from 'node:crypto';
import { EnvHttpProxyAgent, request } from 'undici';
import { proxyOptions } from '../../protocol/network.ts';
import type { Webhook } from './receivers.ts';
import type { Transport } from './transport.ts';

/** Posts events as Standard Webhooks describes. A redirect is a failure, so an event goes only where it was meant to. */
export function webhookTransport({ url, key }: Webhook, env: NodeJS.ProcessEnv): Transport {
  const dispatcher = new EnvHttpProxyAgent(proxyOptions(env));
  return {
    async send({ id, body }, signal) {
      const timestamp = String(Math.floor(Date.now() / 1000));
      const signature = createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64');
      const headers = {
        'content-type': 'application/json',
        'user-agent': 'pawl',
        'webhook-id': id,
        'webhook-timestamp': timestamp,
        'webhook-signature': `v1,${signature}`,
      };
      const response = await request(url, { method: 'POST', headers, body, dispatcher, signal });
      // The status is the answer, however long its body takes.
      response.body.dump().catch(() => {});
      if (response.statusCode > 299) throw new Error(`the receiver answered ${response.statusCode}`);
    },
    close: () => dispatcher.destroy(),
  };
}
