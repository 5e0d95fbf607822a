import { z } from 'zod';
import { escapeRegExp } from './text.ts';

const SCHEME_URL = /^(?<scheme>https?|ssh|git|file):\/\/(?<authority>[^/]*)(?<path>\/.*)$/;
const SCP_URL = /^(?<authority>[^/:]+@(?:\[[^\]/]*\]|[^/:]+)):(?<path>[^:-].*)$/;
const AUTHORITY = /^(?:\w[\w.+-]*@)?(?:\w[\w.-]*|\[[\da-f:.]+\])(?::\d{1,5})?$/i;
const USERINFO = /^(?:https?:\/\/[^/]*@|[a-z+]+:\/\/[^/]*(?::|%3a)[^/]*@|[^/@:]*:[^/]*@[^/]*:)/i;
/** Servers decode these, some of them twice, and may then see other segments than a pattern did. */
const ENCODED_SEPARATOR = /%(?:2e|2f|5c|25|3f|23|3b|[01][\da-f]|7f|c[01]|(?![\da-f]{2}))/i;
const DOT_SEGMENT = /(?:^|\/)\.\.?(?:[/;]|%20|$)/;

const partsOf = (url: string) => (SCHEME_URL.exec(url) ?? SCP_URL.exec(url))?.groups;

/** Never quotes the URL, which may hold a password. */
function problemWithUrl(url: string): string | undefined {
  if (url.length > 2048) return 'must be at most 2048 characters long';
  if (USERINFO.test(url)) return 'must not hold credentials: set [git] credential_command on the worker instead';
  if (/[\p{C}\s\\?#]/u.test(url))
    return 'must not hold control characters, spaces, backslashes, a query or a fragment: for a token, set [git] credential_command';
  const { scheme, authority = '', path } = partsOf(url) ?? {};
  if (!path || !(scheme === 'file' ? authority === '' : AUTHORITY.test(authority)))
    return 'must be an https://, http://, ssh://, git:// or file:/// URL with a path, or user@host:path';
  if (DOT_SEGMENT.test(path) || ENCODED_SEPARATOR.test(path))
    return 'must not hold "." or ".." segments, nor percent-encoded dots, separators or control characters';
  return undefined;
}

export const repositoryUrlSchema = z.string().superRefine((url, context) => {
  const message = problemWithUrl(url);
  if (message) context.addIssue({ code: 'custom', message });
});

/** What git forbids in a ref's name, and the starts of an option and of a forced refspec. */
const NOT_A_REF = /[\p{Cc}\p{Cs} ~^:?*[\\]|\.\.|@\{|\/\/|^[-+/]|[/.]$|(?:^|\/)\.|\.lock(?:\/|$)|^@?$/u;

export const refSchema = z
  .string()
  .max(1024)
  .refine((ref) => !NOT_A_REF.test(ref), 'must be a branch, a tag, a commit id or a full ref such as refs/pull/1/head');

/**
 * For `[worker] allow_repos`. A trailing `*` matches the rest. Any other stays within the host's name or one path
 * segment. The comparison is by letter, and an invalid URL matches nothing.
 */
export function matchesRepository(pattern: string, url: string): boolean {
  if (problemWithUrl(url)) return false;
  const isOpen = pattern.endsWith('*');
  const fixed = isOpen ? pattern.slice(0, -1) : pattern;
  const pathStart = /^(?:[^/:]*:\/\/[^/]*|[^/:]*)/.exec(fixed)?.[0].length ?? 0;
  const expand = (part: string, star: string) => part.split(/\*+/).map(escapeRegExp).join(star);
  const source = expand(fixed.slice(0, pathStart), '[\\w.-]*') + expand(fixed.slice(pathStart), '[^/]*');
  // "https://example.com*" must not reach example.com.evil.test, nor "ssh://example.com*" a user of that name.
  const endsInHost = pathStart === fixed.length && /(?:\/\/|@).*[^@]$/.test(fixed);
  const rest = endsInHost ? (fixed.includes('://') ? '(?::\\d+)?/' : ':') : '';
  return new RegExp(`^${source}${isOpen ? rest : '$'}`).test(url);
}
