import type { ForgeConfig } from '../protocol/forges.ts';

/** Where a repository is on its forge. */
export interface Location {
  /** Such as `acme/shop`, or `acme/web/shop` in a GitLab subgroup. */
  path: string;
  cloneUrl: string;
  apiUrl: string;
}

const SCP_STYLE = /^(?:[^@/]+@)?(\[[^\]]+\]|[^:/]+):(?!\/\/)(.+)$/;
const SEGMENT = /^(?!\.+$)[\w.+~-]+$/;

const segmentsOf = (url: URL) => url.pathname.split('/').filter(Boolean);
const startsWith = (segments: string[], prefix: string[]) =>
  prefix.every((segment, index) => segment.toLowerCase() === segments[index]?.toLowerCase());

/** The sub-path that the forge is served under. What `url` has beyond it names an owner or a group. */
function subPathOf({ kind, url, api_url }: ForgeConfig): string[] {
  const own = new URL(url);
  if (kind === 'github' || ['gitlab.com', 'gitea.com', 'codeberg.org'].includes(own.hostname)) return [];
  const api = api_url === undefined ? undefined : new URL(api_url.replace(/\/api\/v\d+$/, ''));
  return segmentsOf(api?.origin === own.origin && startsWith(segmentsOf(own), segmentsOf(api)) ? api : own);
}

function apiUrlOf(kind: ForgeConfig['kind'], root: string): string {
  if (kind !== 'github') return `${root}/api/${kind === 'gitlab' ? 'v4' : 'v1'}`;
  const { hostname } = new URL(root);
  return hostname === 'github.com' || hostname.endsWith('.ghe.com') ? `https://api.${hostname}` : `${root}/api/v3`;
}

/** Undefined unless the repository is below the forge's `url`. */
export function locate(config: ForgeConfig, repositoryUrl: string): Location | undefined {
  const text = repositoryUrl.replace(SCP_STYLE, 'ssh://$1/$2').replace(/(\.git)?\/*$/, '');
  if (!URL.canParse(text)) return undefined;
  const [repository, forge, subPath] = [new URL(text), new URL(config.url), subPathOf(config)];

  // ssh has a port of its own, and knows nothing of the web server's sub-path.
  const isSsh = /^(git\+)?ssh:$/.test(repository.protocol);
  if (isSsh ? repository.hostname.toLowerCase() !== forge.hostname : repository.origin !== forge.origin)
    return undefined;
  const segments = [...(isSsh ? subPath : []), ...segmentsOf(repository)];
  if (!startsWith(segments, segmentsOf(forge))) return undefined;

  const names = segments.slice(subPath.length);
  const isWhole = config.kind === 'gitlab' ? names.length >= 2 : names.length === 2;
  if (!isWhole || !names.every((name) => SEGMENT.test(name))) return undefined;
  const [root, path] = [[forge.origin, ...subPath].join('/'), names.join('/')];
  return { path, cloneUrl: `${root}/${path}.git`, apiUrl: config.api_url ?? apiUrlOf(config.kind, root) };
}
