import assert from 'node:assert';
import { request } from 'undici';
import { connect } from '../../client/client.ts';
import { HttpGateway } from '../../client/http.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { startServer } from '../../server/server.ts';
import { createLog } from '../../workers/log.ts';
import { Lab } from '../support/lab.ts';
import { afterTest } from '../support/scratch.ts';

export const TOKEN = 'token-5f0c2a9be17d4c83';

/** A lab whose `client` and `remote` gateway go through the API. */
export class ApiLab extends Lab {
  static async idle(options) {
    const lab = await this.create();
    await lab.connect(options);
    return lab;
  }

  logged = [];

  /** All but the line that every request gets. */
  get complaints() {
    return this.logged.filter(({ msg }) => msg !== 'request');
  }

  async connect(options) {
    await super.connect();
    await this.serve(options);
    this.remoteEnv = { PAWL_URL: this.server.url, PAWL_API_TOKEN: TOKEN };
    this.client = await connect({ env: this.remoteEnv });
    this.remote = new HttpGateway(this.remoteEnv, new Secrets());
    afterTest(() => Promise.all([this.client.close(), this.remote.close()]));
  }

  async serve(options) {
    const secrets = new Secrets([TOKEN]);
    const log = createLog(secrets, { write: (line) => this.logged.push(JSON.parse(line)) });
    const address = { host: '127.0.0.1', port: 0 };
    const server = await startServer({ gateway: this.gateway, token: TOKEN, secrets, log, ...address, ...options });
    afterTest(() => server.close());
    this.server = server;
  }

  /** A plain request, with the token. */
  http(path, { headers, ...options } = {}) {
    return request(this.server.url + path, {
      method: options.body ? 'POST' : 'GET',
      headers: { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json', ...headers },
      reset: true,
      headersTimeout: 10_000,
      ...options,
    });
  }

  /** The status and error code of the answer. */
  async outcome(path, options) {
    const { statusCode, body } = await this.http(path, options);
    const { error } = await body.json();
    if (error) assert.deepEqual(Object.keys(error), ['code', 'message']);
    return error ? `${statusCode} ${error.code}` : String(statusCode);
  }

  job(fields) {
    return { prompt: 'Go.', workspace: { path: this.workspace }, ...fields };
  }
}
