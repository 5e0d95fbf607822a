import fs from 'node:fs';
import { keepHistory } from '../support/histories.ts';
import { expectRefused, PushLab } from './pushing.ts';

const START = String.raw`printf '*.bat eol=crlf\n*.txt text=auto\n*.id ident\n' > .gitattributes; echo 'build/' > .gitignore
  printf 'one\r\ntwo\r\n' | tee run.bat > raw.dat; echo '$Id$' > v.id; seq 9 | tee gone moved tool swap > a.txt
  mkdir build dir; echo 1 | tee build/kept > dir/f; git add -f build/kept; ln -s a.txt link`;
const EDITS = String.raw`printf 'three\r\n' | tee -a run.bat raw.dat new.txt > new.bat; echo more >> v.id
  rm gone; mv moved there; chmod +x tool; ln -sfn /nowhere link; printf '\0\1\377' > binary; : > empty
  rm swap; mkdir swap; echo 1 > swap/f; rm -r dir; echo 1 > dir; echo 2 | tee build/kept > build/ignored
  for name in 'a b' -x 'é"\' ':(top)*' "$(printf 'l\n\tf')" "$(printf 'latin\351')"; do echo odd > "./$name"; done`;

test.each(['clone', 'folder'])('the commit of a %s is what git add -A makes', async (kind) => {
  const git = { author_name: 'Robo Ter', author_email: 'robo@example.com' };
  const lab = await PushLab.with(START, { git });
  const { id } = await lab.pushed(EDITS, lab.in(kind));
  const expected = lab.sh(`git clone -q ${lab.url} ../expected; cd ../expected; ${EDITS}; git add -A; git write-tree`);
  expect(lab.remote('ls-tree -r work')).toBe(lab.sh(`git ls-tree -r ${expected}`, `${lab.root}/expected`));
  expect(lab.remote(`log --format='%an <%ae> %cn%n%s%n%(trailers:key=Pawl-Turn)' main..work`)).toBe(
    `Robo Ter <robo@example.com> Robo Ter\nChange the files\nPawl-Turn: ${id}`,
  );
});

test('each turn adds one commit, whatever the model committed, and none if it changed nothing', async () => {
  const lab = await PushLab.with();
  const nothing = await lab.ask('true');
  expect([nothing.error, nothing.delivery, lab.branches()]).toEqual([null, undefined, ['main']]);
  const own = 'git add -A && git -c user.name=m -c user.email=m@example.com commit -qm own';
  const first = await lab.pushed(`echo 1 > c; ${own}; echo 1 > d; ${own} && echo 1 > e`, { resume: nothing.id });
  expect([lab.commits(), lab.changed()]).toEqual([1, ['c', 'd', 'e']]);
  const second = await lab.pushed('rm c', { resume: first.id, check: 'true' });
  expect([lab.commits(), lab.changed(), second.delivery.checked]).toEqual([2, ['d', 'e'], true]);
  const third = await lab.pushed('true', { resume: second.id });
  const announced = async ({ id }) => (await lab.follow(id).ended).all('Delivered').length;
  expect([lab.commits(), await announced(second), await announced(third)]).toEqual([2, 1, 0]);
  await keepHistory('delivered', lab.temporal.workflow.getHandle(second.id));
});

test.each(['clone', 'folder'])('an LFS file of a %s is a pointer, and its object is in the remote', async (kind) => {
  const lab = await PushLab.with(`echo '*.bin filter=lfs -text' > .gitattributes`);
  await lab.pushed('echo heavy > x.bin', lab.in(kind));
  const [, a, b, rest] = /sha256:(..)(..)(\w+)/.exec(lab.remote('show work:x.bin'));
  expect(fs.readFileSync(`${lab.bare}/lfs/objects/${a}/${b}/${a}${b}${rest}`, 'utf8')).toBe('heavy\n');
});

describe('a folder', () => {
  test('keeps to itself what it had before the thread, and its origin is that of then', async () => {
    const lab = await PushLab.with();
    lab.write('unpushed', 'mine\n');
    lab.commit();
    lab.sh('sed -i 1s/.*/dirty/ a; echo mine | tee -a b > untracked', lab.workspace);
    const status = lab.git('rev-parse', 'HEAD');
    const first = await lab.pushed('echo new >> a', { ...lab.in('folder'), check: 'true' });
    expect([lab.commits(), lab.changed(), first.delivery.checked]).toEqual([1, ['a'], false]);
    expect(lab.remote('show work:a')).toMatch(/^1\n[^]*new$/);
    lab.git('remote', 'set-url', 'origin', `${lab.root}/elsewhere.git`);
    const second = await lab.pushed('echo 1 > c', { resume: first.id });
    expect([lab.commits(), lab.changed(), lab.git('rev-parse', 'HEAD')]).toEqual([2, ['a', 'c'], status]);
    expectRefused(await lab.ask('echo more >> untracked', { resume: second.id }), /in the folder before/);
  });

  test('that is below the root delivers paths from the root', async () => {
    const lab = await PushLab.with('mkdir sub; seq 9 | tee f > sub/f');
    const first = await lab.pushed('echo x | tee -a f > g', { workspace: { path: lab.file('sub') } });
    expect(lab.changed()).toEqual(['sub/f', 'sub/g']);
    lab.person('work', 'echo person | tee -a f > sub/h');
    const second = await lab.pushed('cp h i', { resume: first.id });
    expect(lab.changed()).toEqual(['f', 'sub/f', 'sub/g', 'sub/h', 'sub/i']);
    // What they changed outside it stays on the branch, and out of the folder.
    await lab.pushed('rm h', { resume: second.id });
    expect([lab.changed(), lab.lines('f')]).toEqual([['f', 'sub/f', 'sub/g', 'sub/i'], 9]);
  });

  test('with no origin is refused before the model is asked', async () => {
    const lab = await PushLab.with();
    lab.git('remote', 'remove', 'origin');
    expectRefused(await lab.ask('echo 1 > c', lab.in('folder')), /no remote named origin/);
    expect(lab.requests).toHaveLength(0);
  });
});
