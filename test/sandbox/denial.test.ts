import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { ClueWatch } from '../../sandbox/clues.ts';
import { denialOf } from '../../sandbox/denial.ts';
import { useSandbox } from './fixtures.ts';

const { newProject } = useSandbox();
const notesOf = ({ text }) => text.split(/^Output:/m)[0];

test('a denial names what was denied, and the setting that would allow it', async () => {
  const project = newProject();
  execFileSync('git', ['init', '-q'], { cwd: project.file('.') });
  Object.assign(project.policy, {
    hiddenPaths: [...project.policy.hiddenPaths, project.write('.env', 'x')],
    unixSockets: false,
  });
  for (const [cmd, note] of [
    ['touch a; git add a', /\.git\/index\.lock\..*git_write/],
    ['echo x > ../beside', /pawl-test-\w+\/beside\..*writable_roots/],
    ['cat .env', /hides .*\/\.env.*hidden_paths/],
    [`node -e 'net.createServer().listen("/tmp/own")'`, /unix_sockets/],
    ['curl -sS http://registry.invalid/', /no network.*registry\.invalid.*allow_hosts/],
  ]) {
    const result = await project.run(cmd);
    expect([result.outcome, notesOf(result)]).toEqual(['denied', expect.stringMatching(note)]);
  }
  const config = await project.run(
    'git config user.name x',
    {},
    { sandbox: { ...project.policy, id: 'other', tmp: `${project.policy.tmp}2`, gitWrite: true } },
  );
  expect([config.outcome, notesOf(config)]).toEqual(['denied', expect.stringContaining("Git's configuration")]);
  expect(notesOf(await project.run('echo > s.sh; ./s.sh'))).toMatch(/s\.sh: Permission denied.*mode/);
  expect(notesOf(await newProject('read-only').run('touch a'))).toMatch(/--sandbox workspace-write/);
});

function cluesIn(...pieces) {
  const watch = new ClueWatch();
  pieces.forEach((piece) => watch.push(piece));
  return watch.finish();
}

const policy = { mode: 'workspace-write', workspace: '/w', home: '/h', tmp: '/t', hiddenPaths: [] };
const judge = (output, { exitCode = 1, cmd = 'make', blocks = [] } = {}) =>
  denialOf({ cmd, cwd: '/w', exitCode, output, clues: cluesIn(output), blocks }, policy);

test.each([
  ['PASS test/sandbox.test.js\nFAIL test/sum.test.js', false],
  ['\u001b[32mPASS\u001b[0m sandbox\n1 failed', false],
  ['FAIL test/sandbox/a.test.js\n  ● sandbox › starts', false],
  ['  ✓ reports permission denied (3 ms)\n1 failed', false],
  ['src/seccomp.c:3: error: expected ;', false],
  ['test landlock::applies ... FAILED', false],
  ['getaddrinfo EAI_AGAIN stats.test\nAssertionError: 1 != 2', false],
  ['connect ENETUNREACH 203.0.113.7:443', true],
  ['blocked by the Sandbox.', true],
  ['sandbox-exec: deny', true],
  ['seccomp: bad call', true],
  ['LANDLOCK', true],
  ['PASS test/sandbox.test.js\nFAILED a.py - OSError: Permission denied', true],
])('%j is a denial: %s', (output, isDenial) => {
  expect(judge(output) !== undefined).toBe(isDenial);
});

test.each([
  ['npm error 403 Forbidden - GET https://a.test/x', {}, true],
  ['E  ProxyError: Tunnel connection failed: 403\n1 failed', {}, true],
  ['starting', { exitCode: 22 }, true],
  ['', {}, true],
  ['', { cmd: 'curl -s a.test > /dev/null; test -f missing' }, false],
  ['expected 1, got 2', {}, false],
  ['curl: (56) CONNECT tunnel failed, response 403\nAssertionError: 1 != 2', {}, false],
])('a blocked request is the cause of %j %j: %s', (output, attempt, isCause) => {
  const blocks = [{ missing: 'a.test:443', reason: '' }];
  expect(judge(output, { ...attempt, blocks })?.hosts).toEqual(isCause ? ['a.test:443'] : undefined);
});

test("Python's errors, which name neither the socket nor the host, are explained too", () => {
  const traceback = '    _socket.socket.__init__(self)\nPermissionError: [Errno 1] Operation not permitted';
  expect(judge(traceback).notes).toEqual([expect.stringContaining('unix_sockets')]);
  const offline = 'URLError: <urlopen error [Errno -3] Temporary failure in name resolution>';
  expect(judge(offline, { cmd: 'python get.py https://a.test/x' }).hosts).toEqual(['a.test']);
});

test('a phrase is seen in any letter case, across any split of a line of any length', () => {
  fc.assert(
    fc.property(fc.nat(5000), fc.mixedCase(fc.constant('permission denied')), fc.nat(17), (length, phrase, cut) => {
      const padding = 'x'.repeat(length);
      expect(cluesIn(padding + phrase.slice(0, cut), phrase.slice(cut) + padding)).not.toEqual([]);
    }),
  );
});
