import fs from 'node:fs';
import path from 'node:path';
import { marked } from 'marked';

const root = path.join(import.meta.dirname, '..');
const pagesIn = (folder) =>
  fs.readdirSync(path.join(root, folder)).flatMap((name) => (name.endsWith('.md') ? path.join(folder, name) : []));
const manual = ['docs', 'docs/running', 'docs/operating', 'docs/extending'].flatMap(pagesIn);

function tokensOf(page, type) {
  const tokens = [];
  void marked.walkTokens(marked.lexer(fs.readFileSync(path.join(root, page), 'utf8')), (token) => {
    if (token.type === type) tokens.push(token);
  });
  return tokens;
}

const anchorsOf = (page) =>
  tokensOf(page, 'heading').map(({ text }) =>
    text
      .toLowerCase()
      .replaceAll(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const linksOf = (page) =>
  [...tokensOf(page, 'link'), ...tokensOf(page, 'image')]
    .filter(({ href }) => !URL.canParse(href))
    .map(({ href }) => {
      const [file, anchor] = href.split('#');
      return { href, anchor, target: file ? path.join(path.dirname(page), file) : page };
    });

test.each([...manual, ...['.', 'examples', 'bench'].flatMap(pagesIn)])('every link of %s leads somewhere', (page) => {
  const isBroken = ({ target, anchor }) =>
    !fs.existsSync(path.join(root, target)) || (anchor && !anchorsOf(target).includes(anchor));
  expect(linksOf(page).filter(isBroken)).toEqual([]);
});

test('the README lists every page of the manual', () => {
  expect(linksOf('README.md').map(({ target }) => target)).toEqual(expect.arrayContaining(manual));
});
