import { isIP } from 'node:net';
import fc from 'fast-check';
import { configSchema } from '../../protocol/config.ts';
import { hostAndPort, parseHostPattern } from '../../protocol/network.ts';
import { AllowList } from '../../sandbox/proxy.ts';

/** Nothing here connects or asks a name server: every name has the given addresses. */
async function judge(entries, host, port, addresses = ['203.0.113.7']) {
  const asked = [];
  const resolve = async (name) => (asked.push(name), addresses.map((address) => ({ address, family: isIP(address) })));
  const verdict = await new AllowList(entries, resolve).judge({ host, port });
  return { asked, missing: verdict.missing, dials: verdict.addresses?.map(({ address }) => address) };
}

test.each([
  ['a.test', 'a.test', 22, true],
  ['A.Test.', 'a.test', 443, true],
  ['a.test:443', 'a.test', 80, false],
  ['a.test', 'b.a.test', 443, false],
  ['*.a.test', 'c.b.a.test', 443, true],
  ['*.a.test:443', 'b.a.test', 443, true],
  ['*.a.test', 'a.test', 443, false],
  ['*.a.test', 'bada.test', 443, false],
  ['*.a.test', 'b.a.test.other.test', 443, false],
  ['bücher.test', 'xn--bcher-kva.test', 443, true],
])('%s and a request for %s:%d', async (entry, host, port, isAllowed) => {
  expect(await judge([entry], host, port)).toEqual(
    isAllowed ? { asked: [host], dials: ['203.0.113.7'] } : { asked: [], missing: `${host}:${port}` },
  );
});

test.each(
  '127.0.0.9 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.7.7 100.64.0.1 ::1 :: fd00::7 fe80::7 ::ffff:10.1.2.3 64:ff9b::a01:203'.split(
    ' ',
  ),
)('a listed name leads to %s only if that is listed too', async (address) => {
  const entry = hostAndPort(address, 80);
  expect((await judge(['a.test', hostAndPort(address, 81)], 'a.test', 80, [address])).missing).toBe(entry);
  expect((await judge(['a.test', entry], 'a.test', 80, [address])).dials).toEqual([address]);
  expect((await judge(['a.test'], 'a.test', 80, [address, '2001:db8::7'])).dials).toEqual(['2001:db8::7']);
});

const problems = (sandbox) =>
  configSchema.safeParse({ sandbox }).error?.issues.map(({ path, message }) => `${path.join('.')} ${message}`);

test.each(
  '* *. a.*.test *a.test https://a.test a.test/x me@a.test a.test:0 a.test:65536 a.test: a..test 10.0.0.0/8 *.10.0.0.1 1.2.3.999 [::g]'.split(
    ' ',
  ),
)('the configuration refuses the host %s', (entry) => {
  expect(problems({ allow_hosts: ['::1', '[::1]:80', entry] })).toEqual([
    expect.stringMatching(/^sandbox.allow_hosts.2 must be a host name/),
  ]);
});

test('the configuration refuses paths that it would not expand', () => {
  expect(problems({ writable_roots: ['~', '~/a', '../b', '~other/c'], hidden_paths: ['*.env'] })).toEqual([
    expect.stringMatching(/writable_roots.3 .*~user/),
    expect.stringMatching(/hidden_paths.0 .*patterns/),
  ]);
});

test('a target, written as an entry, names that target alone', () => {
  const noise = fc.string({ unit: fc.constantFrom(...'aF01x.:*[]%-_@/ é＊'.split('')) });
  const property = fc.property(fc.oneof(fc.domain(), fc.ipV4Extended(), fc.ipV6(), noise), (text) => {
    const target = parseHostPattern(text);
    if (!target || target.kind === 'subdomains') return;
    expect(parseHostPattern(hostAndPort(target.host, 443))).toEqual({ ...target, port: 443 });
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
