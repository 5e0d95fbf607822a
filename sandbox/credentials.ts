import { join, resolve } from 'node:path';
import { realHome } from './host-paths.ts';

const inHome = `
  .ssh .gnupg .password-store .local/share/keyrings .netrc .git-credentials .git-credential-cache
  .aws .azure .oci .kube .docker .vault-token .terraform.d/credentials.tfrc.json .terraformrc .pgpass .my.cnf
  .npmrc .yarnrc .yarnrc.yml .pypirc .gem/credentials .m2/settings.xml .gradle/gradle.properties
  .cargo/credentials .cargo/credentials.toml .cache/huggingface/token
  .codex .claude .claude.json .bash_history .zsh_history`;
const inConfig = 'gh glab-cli hub gcloud git/credentials containers/auth.json rclone sops op temporalio';
const inSystem = '/run/secrets /var/run/secrets /run/credentials /etc/shadow /etc/gshadow /etc/ssl/private';

/** Variables that move such a file or folder somewhere else. */
const pointers = `
  KUBECONFIG DOCKER_CONFIG GNUPGHOME GH_CONFIG_DIR NETRC NPM_CONFIG_USERCONFIG PGPASSFILE CREDENTIALS_DIRECTORY
  AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE GOOGLE_APPLICATION_CREDENTIALS CLOUDSDK_CONFIG`;

const words = (list: string) => list.trim().split(/\s+/);

/** Where the worker's user may keep credentials. Most of these paths do not exist. */
export function credentialPaths(): string[] {
  const { XDG_CONFIG_HOME, CARGO_HOME } = process.env;
  const home = realHome();
  const under = (folder: string | undefined, list: string) =>
    folder ? words(list).map((name) => join(folder, name)) : [];
  return [
    ...under(home, inHome),
    ...under(join(home, '.config'), inConfig),
    ...under(XDG_CONFIG_HOME, inConfig),
    ...under(CARGO_HOME, 'credentials credentials.toml'),
    ...words(inSystem),
    ...words(pointers).flatMap((name) => process.env[name]?.split(':').filter(Boolean) ?? []),
  ].map((path) => resolve(path));
}
