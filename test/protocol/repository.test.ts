import { matchesRepository, refSchema, repositoryUrlSchema } from '../../protocol/repository.ts';

const words = (text) => text.trim().split(/\s+/);

test.each(
  words(`https://h.test/a/b.git http://127.0.0.1:80/a ssh://git@h.test:22/a git://h.test/a file:///a/b%20c
    git@h.test:a/b.git git@h.test:/a ssh://[::1]/a`),
)('accepts the URL %s', (url) => expect(repositoryUrlSchema.safeParse(url).success).toBe(true));

test.each([
  ...words(String.raw`-u ext::sh fd::3 ftp://h/a /a ssh://-o/a git@-o:a git@h:-a -o@h:a file://h/a https://h/a?b
    https://h/a#b https://h/a\b https://h/a/../b https://h/a/%2e%2E/b https://h/a/..;/b https://h/a%0a`),
  '',
  'https://h/a\n',
])('refuses the URL %j', (url) => expect(matchesRepository('*', url)).toBe(false));

test.each(words('https://hunter2@h/a http://u:hunter2@h/a ssh://u:hunter2@h/a u:hunter2@h:a'))(
  'refuses the credentials in %s without quoting them',
  (url) => {
    const { message } = repositoryUrlSchema.safeParse(url).error;
    expect(message).toContain('credential_command');
    expect(message).not.toContain('hunter2');
  },
);

test('refs are names, not refspecs or revisions', () => {
  const good = words('main feature/é v1.0 abc1234 refs/pull/1/head');
  const bad = ['', 'a b', ...words('-x +a a:b a* a~1 a^ a..b a@{1} a/ a.lock @')];
  expect([...good, ...bad].filter((ref) => refSchema.safeParse(ref).success)).toEqual(good);
});

test.each([
  ['https://h.test/acme/*', 'https://h.test/acme/a/b', true],
  ['https://h.test/acme/*', 'https://h.test/acme2/a', false],
  ['https://h.test/acme/*', 'https://hxtest/acme/a', false],
  ['https://h.test/*/a', 'https://h.test/x/a', true],
  ['https://h.test/*/a', 'https://h.test/x/y/a', false],
  ['https://*.h.test/*', 'https://a.b.h.test/a', true],
  ['https://*.h.test/*', 'https://other.test/.h.test/a', false],
  ['https://h.test*', 'https://h.test.other.test/a', false],
  ['ssh://h.test*', 'ssh://h.test@other.test/a', false],
  ['git@*.h.test:*', 'git@other.test:.h.test:a', false],
  ['git@h.test:acme/*', 'git@h.test:acme/a', true],
  ['https://*', 'https://h.test/a', true],
  ['file:///srv/*', 'file:///srv/a', true],
  ['https://h.test/a', 'https://h.test/ab', false],
])('%s against %s is %s', (pattern, url, matches) => expect(matchesRepository(pattern, url)).toBe(matches));
