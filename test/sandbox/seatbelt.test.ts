import { Seatbelt, seatbeltProfile } from '../../sandbox/seatbelt.ts';

const layout = {
  tmp: '/state/tmp',
  writable: ['/state/work'],
  readable: [],
  hidden: ['/state/work/conf/key', '/state'],
  revealed: [],
  frozen: ['/state/work/.git'],
};

test('deeper rules come later, and the folders above a protected path stay put', () => {
  const { text, parameters } = seatbeltProfile(layout);
  const rules = text.split('\n').filter((line) => line.includes('(param'));
  expect(rules.map((rule) => rule.replace(/\(param "(\w+)"\)/, (_, name) => parameters[name]))).toEqual([
    '(deny file-read* file-write* (subpath /state))',
    '(allow file-read* file-write* (subpath /state/tmp))',
    '(allow file-read* file-write* (subpath /state/work))',
    '(deny file-write* (subpath /state/work/.git))',
    '(deny file-read* file-write* (subpath /state/work/conf/key))',
    '(allow file-read-metadata (literal /state))',
    '(deny file-write-unlink (literal /state/work/conf))',
    '(deny file-write-unlink (literal /state/work))',
  ]);
  expect(text).toMatch(/^\(version 1\)\n\(deny default\)/);
  expect(text).not.toContain('network');
});

test('a path is an argument, and never part of the profile', () => {
  const odd = '/a "b")\n(allow default';
  const { argv, env } = new Seatbelt().wrap(['bash'], '/', { layout: { ...layout, writable: [odd] }, env: {} });
  expect(argv[2]).not.toContain('allow default');
  expect(argv.filter((word) => /^-DP\d+=/.test(word) && word.endsWith(`=${odd}`))).toHaveLength(1);
  expect([argv[0], ...argv.slice(-2), env.TMPDIR]).toEqual(['/usr/bin/sandbox-exec', '--', 'bash', '/state/tmp']);
});
