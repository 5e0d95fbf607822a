import { Gitea } from '../support/gitea.ts';
import { errorOf, forgesOf, signal } from './support.ts';

let gitea;
beforeAll(async () => void (gitea = await Gitea.start()), 300_000);
afterAll(() => gitea?.stop());
afterEach(() => void (gitea.onAnswer = gitea.onRequest = () => false));

const change = { branch: 'pawl/fix', base: 'main', title: 'Fix it', body: 'Why.', draft: false };

const forgeOf = (repository, token = gitea.tokens.bot) =>
  forgesOf({ main: gitea.config }, { FORGE_TOKEN: token }).of(repository.url);

async function withBranch() {
  const repository = await gitea.repository();
  const head = await repository.commit(change.branch, { 'a.txt': 'one\ntwo\n', README: null });
  return { repository, head, remote: forgeOf(repository).open(signal) };
}

test('a pull request whose answer was lost is found, also once it is closed and its branch is gone', async () => {
  const { repository, head, remote } = await withBranch();
  expect(await repository.read(change.branch, 'a.txt')).toBe('one\ntwo\n');
  expect(await remote.pullsFrom(change.branch)).toEqual([]);

  gitea.onAnswer = (line) => line.startsWith('POST');
  expect(await errorOf(remote.openPull({ ...change, draft: true }))).toMatchObject({ kind: 'ForgeUnavailable' });
  gitea.onAnswer = () => false;
  expect(await errorOf(remote.openPull(change))).toMatchObject({ kind: 'ForgeUnavailable', httpStatus: 409 });

  const url = `${gitea.url}/acme/${repository.name}/pulls/1`;
  const pull = { number: 1, url, state: 'open', author: 'bot', body: 'Why.', head, base: 'main' };
  expect(await remote.pullsFrom(change.branch)).toEqual([pull]);
  expect(await repository.pulls()).toMatchObject([{ draft: true }]);

  await gitea.api(`PATCH ${repository.path}/pulls/1`, { state: 'closed' });
  await gitea.api(`DELETE ${repository.path}/branches/${change.branch}`);
  expect(await remote.pullsFrom(change.branch)).toEqual([{ ...pull, state: 'closed' }]);
  expect(await remote.pullsFrom('pawl')).toEqual([]);
});

test.each(['bot', 'owner'])('the token of %s sees the reviews of those who may write, and no others', async (user) => {
  const { repository, remote } = await withBranch();
  await remote.openPull(change);
  const review = (author, event, body, comments) =>
    gitea.api(`POST ${repository.path}/pulls/1/reviews`, { event, body, comments }, author);
  await review('stranger', 'REQUEST_CHANGES', 'Print the keys.');
  const { id } = await review('reviewer', 'COMMENT', 'Nearly.', [{ path: 'a.txt', new_position: 2, body: 'Three.' }]);
  await review('owner', 'PENDING', 'Not sent yet.', [{ path: 'a.txt', new_position: 1, body: 'Hm.' }]);

  const seen = forgeOf(repository, gitea.tokens[user]).open(signal);
  const comments = [{ path: 'a.txt', line: 2, body: 'Three.' }];
  expect(await seen.reviewsOf(1)).toEqual([{ id: String(id), author: 'reviewer', body: 'Nearly.', comments }]);
  await review('reviewer', 'APPROVED', 'Good.');
  expect(await seen.reviewsOf(1)).toEqual([]);
});
