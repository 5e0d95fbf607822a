import { KEY } from '../support/scratch.ts';
import { expectRefused, PushLab } from './pushing.ts';

const CI = '.github/workflows/ci.yml';
/** In halves, since a call that holds a key is not run. */
const SPELLED = `${KEY.slice(0, 9)}''${KEY.slice(9)}`;
const RESTORE = `mkdir -p .github/workflows; echo ci > ${CI}`;

test('what must not be pushed is refused, and a resume that undoes it is delivered', async () => {
  const lab = await PushLab.with(`${RESTORE}; echo '<<<<<<< always' > a`);
  let id;
  for (const [cmd, why] of [
    ['echo 1 >> a; mkdir docs; echo me > docs/CODEOWNERS', /protected paths: .*CODEOWNERS/],
    [`rm -r docs; echo 1 >> ${CI}`, /protected paths: .*ci\.yml/],
    [`${RESTORE}; mv ${CI} moved`, /protected paths: .*ci\.yml/],
    ['rm moved', /protected paths: .*ci\.yml/],
    [`${RESTORE}; echo ${SPELLED} > x`, /a key .* in "x"/],
    [String.raw`printf '\0%s' ${SPELLED} > x`, /a key .* in "x"/],
    [String.raw`printf '<<<<<<< ours\n=======\n>>>>>>> theirs\n' > x`, /markers are left in "x"/],
    ['head -c 11000000 /dev/zero > x', /Too large: "x"/],
    ['rm x; mkdir x; cd x; seq 10001 | xargs touch', /10002 files/],
  ]) {
    const end = await lab.ask(cmd, { resume: id });
    expectRefused(end, why);
    expect([lab.branches(), JSON.stringify(end.error).includes(KEY)]).toEqual([['main'], false]);
    id = end.id;
  }
  await lab.pushed('rm -r x', { resume: id });
  expect([lab.commits(), lab.changed()]).toEqual([1, ['a']]);
});

test('a change in a submodule is refused, and its entry is kept', async () => {
  const lab = await PushLab.with(`git init -q -b main ../lib; (cd ../lib; echo 1 > f; git add f; git commit -qm Lib)
    git -c protocol.file.allow=always submodule -q add file://$(realpath ../lib) lib`);
  const refused = await lab.ask('echo 2 > lib/f; echo 1 > c');
  expectRefused(refused, /submodule lib/);
  await lab.pushed('echo 1 > lib/f', { resume: refused.id });
  expect(lab.changed()).toEqual(['c']);
});

test("the base, someone else's branch and a deleted one are refused, and another name will do", async () => {
  const lab = await PushLab.with();
  const heads = [lab.person('work', 'echo 1 > theirs'), lab.remote('rev-parse main')].join('\n');
  const first = await lab.ask('echo 1 > c');
  expectRefused(first, /not this thread's/);
  expectRefused(await lab.deliver(first.id, { branch: 'main' }), /never pushes to main/);
  expectRefused(await lab.deliver(first.id, { branch: 'mine', base: 'none' }), /no branch none/);
  const { delivery } = await lab.deliver(first.id, { branch: 'mine' });
  expect([lab.remote('rev-parse work main'), lab.changed('mine')]).toEqual([heads, ['c']]);

  // A refusal is the answer to one request, and not to the next.
  expectRefused(await lab.deliver(first.id, { branch: 'main' }), /never pushes to main/);
  expect(await lab.deliver(first.id)).toMatchObject({ delivery, error: null });

  const second = await lab.pushed('echo 1 > d', { resume: first.id });
  expect([second.delivery.branch, lab.commits('mine')]).toEqual(['mine', 2]);
  lab.remote('branch -D mine');
  const third = await lab.ask('echo 1 > e', { resume: second.id });
  expectRefused(third, /has been deleted/);
  await lab.deliver(third.id, { branch: 'anew' });
  expect([lab.commits('anew'), lab.changed('anew')]).toEqual([1, ['c', 'd', 'e']]);
});

test('a push that the remote rejects fixes neither the base nor the title', async () => {
  const lab = await PushLab.with();
  lab.person('release', 'true');
  lab.remote('branch work/taken main');
  const first = await lab.ask('echo 1 > c', { title: 'My title', base: 'release' });
  expectRefused(first, /Cannot push/);
  lab.remote('branch -D work/taken');
  lab.remote('branch -D release');
  await lab.pushed('true', { resume: first.id, base: 'main' });
  expect(lab.remote('log --format=%s main..work')).toBe('My title');
});
