// Claude on Bedrock and on Vertex, under the machine's own identity. A vendor's libraries load when it is first used.
import type { Cloud } from '../../protocol/config.ts';
import { failure, isRetryable, TurnFailure } from '../../protocol/errors.ts';
import type { Secrets } from '../../protocol/secrets.ts';
import type { CloudAccess, CloudOptions, Identity } from './cloud.ts';

export type { CloudAccess };

const clouds = {
  bedrock: {
    load: () => import('./bedrock.ts'),
    secretVariables: [
      'AWS_SECRET_ACCESS_KEY',
      'AWS_SESSION_TOKEN',
      'AWS_BEARER_TOKEN_BEDROCK',
      'AWS_CONTAINER_AUTHORIZATION_TOKEN',
    ],
  },
  vertex: { load: () => import('./vertex.ts'), secretVariables: [] },
} satisfies Record<Cloud, unknown>;

/** The identity of each provider that is a cloud, kept until it fails or is refused. */
export class Clouds {
  readonly #env: NodeJS.ProcessEnv;
  readonly #secrets: Secrets;
  readonly #passed: string[];
  readonly #identities = new Map<string, Promise<Identity>>();

  /** `passed` names the variables that commands get. They may hold AWS keys, so long as no provider uses those. */
  constructor(env: NodeJS.ProcessEnv, secrets: Secrets, passed: string[]) {
    this.#env = env;
    this.#secrets = secrets;
    this.#passed = passed;
    for (const variable of Object.values(clouds).flatMap(({ secretVariables }): string[] => secretVariables))
      if (!passed.includes(variable)) secrets.add(env[variable]?.trim());
  }

  /** `expire` makes the next request look for credentials anew, unless another has already done so. */
  async access(cloud: Cloud, provider: CloudOptions['provider']): Promise<{ cloud: CloudAccess; expire(): void }> {
    const { load, secretVariables } = clouds[cloud];
    const { name } = provider;
    const exposed = secretVariables.find((variable) => this.#passed.includes(variable));
    if (exposed) {
      const why = `${exposed} holds a key of provider "${name}", which no command may see.`;
      throw failure('EnvVar', `${why} Take it out of pass_env.`);
    }
    const options = { provider, env: this.#env, secrets: this.#secrets };
    const identity = this.#identities.get(name) ?? load().then((vendor) => vendor.identity(options));
    this.#identities.set(name, identity);
    const expire = () => {
      if (this.#identities.get(name) === identity) this.#identities.delete(name);
    };
    try {
      return { cloud: await (await identity)(), expire };
    } catch (error) {
      if (!isTransient(error)) expire();
      throw error;
    }
  }
}

/** Whether credentials could not be had only because their service is away. */
export const isTransient = (error: unknown): error is TurnFailure =>
  error instanceof TurnFailure && isRetryable(error.error.kind);
