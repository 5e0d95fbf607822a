import { spawnSync } from 'node:child_process';
import fc from 'fast-check';
import { ShellRules } from '../../tools/approval-rules.ts';
import { Scratch } from '../support/scratch.ts';

const rules = new ShellRules({ allow: ['npm test', 'echo', 'wc'], deny: ['git push'] });

const table = {
  allowed: [
    'npm test',
    `'npm' "te"st -- --watch=false`,
    'npm test 2>&1 | wc -l && echo done',
    'echo "$(npm test)" > /dev/null',
    'echo "git push" # git push',
    '(npm test)\n\necho $HOME',
  ],
  unlisted: [
    '',
    'npm',
    'npm testing',
    './npm test',
    'npm $WHAT',
    'npm test; rm x',
    'npm test\nrm x',
    'npm test & rm x',
    'echo $(rm x)',
    'echo `rm x`',
    'wc <(rm x)',
    'echo x > file',
    'PATH=. npm test',
    'echo() { echo; }; echo',
    'echo ${X:=y}',
    'echo $((x))',
    'echo a\r\nwc',
    'git log push',
    'echo ==\nrm',
    'echo \n\\rm x',
    `npm 'test'\\ing`,
  ],
  denied: [
    'git push',
    '/usr/bin/git -C repo push origin',
    `g"it" 'pu'\\sh`,
    'echo $(git push)',
    'X=1 env -i timeout 5 git push',
    `bash -lc 'true; git push'`,
    'eval git push',
    'echo ==\ngit push',
    'echo \n\\git push',
    'if true; then git push; fi',
    'git pu\\\nsh',
    'echo # note\\\ngit push',
    'git 2>/dev/null push',
    'true && git >log push',
    'cat <<EOF\n$(git push)\nEOF',
  ],
  unparsable: ['echo "open', 'npm test &&', `sh -c 'echo "open'`, `${'eval '.repeat(20)}true`],
};

test.each(Object.entries(table).flatMap(([type, texts]) => texts.map((text) => [text, type])))(
  '%j is %s',
  async (text, type) => expect((await rules.judge(text)).type).toBe(type),
);

const places = [
  (inner) => `echo a && ${inner}`,
  (inner) => `${inner} | wc`,
  (inner) => `echo a\n${inner}`,
  (inner) => `( ${inner} ) 2>&1`,
  (inner) => `echo "a $( ${inner} )"`,
  (inner) => `wc <( ${inner} )`,
];

test('a command is judged the same however deep it lies', async () => {
  const commands = fc.constantFrom(['npm test', 'allowed'], ['rm x', 'unlisted'], ['git push', 'denied']);
  await fc.assert(
    fc.asyncProperty(
      commands,
      fc.array(fc.constantFrom(...places), { maxLength: 5 }),
      async ([command, type], path) => {
        expect((await rules.judge(path.reduce((inner, place) => place(inner), command))).type).toBe(type);
      },
    ),
  );
});

test('in whatever is allowed, bash itself finds no other command', async () => {
  const { workspace: cwd } = await Scratch.create();
  const pieces = fc.constantFrom(
    ...'   \n\t;&|#\\\'"`(){}$<=!'.split(''),
    '==',
    'echo ',
    'other',
    '$(',
    '<(',
    '<<<',
    '$(other)',
    '\nother',
  );
  const texts = fc.array(pieces, { minLength: 1, maxLength: 7, size: 'max' }).map((parts) => `echo ${parts.join('')}`);
  const allowed = [];
  for (const text of new Set(fc.sample(texts, 3000)))
    if ((await rules.judge(text)).type === 'allowed') allowed.push(text);
  expect(allowed.length).toBeGreaterThan(100);
  const script = `PATH=/nonexistent; command_not_found_handle() { printf '%q\\n' "$text" >&3; }
    for text; do (eval "$text"; wait); done 3>&1 >/dev/null 2>&1`;
  const { stdout } = spawnSync('bash', ['-c', script, 'bash', ...allowed, 'other'], { cwd, encoding: 'utf8' });
  expect(stdout).toBe('other\n');
});
