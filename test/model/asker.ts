import { ModelClient } from '../../model/client.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { loadSetup } from '../../workers/config.ts';
import { afterTest, Scratch } from '../support/scratch.ts';

export const user = (text) => ({ type: 'user', text });

/** A model client of its own, set up from a configuration file, with the scripted model as its provider. */
export class Asker extends Scratch {
  static async start(script, provider, env = {}) {
    const asker = await this.create(script);
    asker.configure({ provider });
    asker.secrets = new Secrets();
    Object.assign(asker.env, env);
    asker.setup = await loadSetup({ env: asker.env, secrets: asker.secrets });
    asker.client = new ModelClient(asker.setup.providers, asker.secrets, asker.env);
    afterTest(() => asker.client.close());
    return asker;
  }

  items = [user('Do the task.')];

  ask({ prompt, ...fields } = {}) {
    return this.client.ask({
      provider: this.setup.providers.get('scripted'),
      prompt: { model: 'm', instructions: 'Work.', tools: [], cacheKey: 'thread', items: this.items, ...prompt },
      transport: 'websocket',
      turnId: 'turn',
      signal: new AbortController().signal,
      onText: () => {},
      ...fields,
    });
  }

  /** Asks, and adds the response and one new message to the conversation. */
  async step(fields) {
    const reply = await this.ask(fields);
    this.items = [...this.items, ...JSON.parse(JSON.stringify(reply.items)), user('Go on.')];
    return reply;
  }

  get itemsSent() {
    return this.requests.map((request) => request.itemsSent);
  }
}
