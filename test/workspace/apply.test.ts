import { Snapshots } from '../../workspace/snapshots.ts';
import { scratchFolder } from './git-fixtures.ts';

async function twoClones(change) {
  const { at, sh } = scratchFolder();
  sh(
    '.',
    String.raw`git init a; cd a; printf 'a\r\nb' > crlf; printf '\0\1' > binary; mkdir folder; echo 1 > text
    touch mode file folder/x; ln -s a link; echo '*.log' > .gitignore; commit; git clone . ../b`,
  );
  const [a, b] = ['a', 'b'].map((name) => new Snapshots({ gitDir: at(`${name}.git`), workspace: at(name) }));
  const start = await a.take();
  sh('a', change);
  const tree = await a.take();
  return { sh, b, tree, patch: (await a.rawDiff(start, tree, 1 << 20)).patch };
}

test.each([
  ['nothing', 'true'],
  ['bytes', String.raw`printf ' \r\nc \n\n' >> crlf; printf '\2' >> binary; printf '\377' >> text`],
  ['modes and links', 'chmod +x mode; ln -sfn /nowhere link; rm text; ln -s crlf text'],
  ['files and folders', 'rm -r file folder link; mkdir file link; touch file/x link/x folder'],
  ['odd names', String.raw`touch 'é "q"' $'new\nline' $'\xff' $'\ttab' ./-x ':(top)*'`],
  ['a nested repository', 'git init inner; cd inner; echo 1 > a; commit'],
  ['ignored paths', 'echo 1 > kept.log; git add -f kept.log; echo text >> .gitignore; echo 2 > text'],
  ['attributes', String.raw`echo '* text eol=crlf ident filter=x' > .gitattributes; printf '$Id$\n' >> text`],
])('a diff of %s gives the same tree in another clone', async (_, change) => {
  const { sh, b, tree, patch } = await twoClones(change);
  sh(
    'b',
    "git config filter.x.smudge false; git config apply.whitespace fix; echo '* filter=x' > .git/info/attributes",
  );
  await b.apply(patch);
  expect([await b.take(), await b.take()]).toEqual([tree, tree]);
  expect(sh('.', 'diff -r --no-dereference -x .git a b')).toBe('');
});

test.each([
  ['does not fit', 'echo other > text'],
  ['cannot be written', 'touch folder/in-the-way.log'],
])('a patch that %s changes no file', async (_, obstacle) => {
  const { sh, b, patch } = await twoClones('echo 2 > text; echo >> crlf; rm -r folder link; touch added folder');
  sh('b', `${obstacle}; cp -a . ../before`);
  await expect(b.apply(patch)).rejects.toThrow('git apply');
  expect(sh('.', 'diff -r --no-dereference before b')).toBe('');
});
