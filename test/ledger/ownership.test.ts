import fs from 'node:fs';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('../../', import.meta.url));

const sourcesIn = (...folders) =>
  folders
    .flatMap((folder) =>
      fs.readdirSync(root + folder, { recursive: true, encoding: 'utf8' }).map((name) => `${folder}/${name}`),
    )
    .filter((file) => file.endsWith('.ts'))
    .map((file) => ({ file, text: fs.readFileSync(root + file, 'utf8') }));

test("each part of a turn is edited by the ledger's module of that name alone", () => {
  const edits = sourcesIn('ledger').flatMap(({ file, text }) =>
    Array.from(text.matchAll(/\.edit\('(\w+)'\)/g), ([, part]) => ({ file, part })),
  );
  expect(new Set(edits.map(({ part }) => part)).size).toBe(7);
  expect(edits.filter(({ file, part }) => file.split(/[/.]/)[1] !== part)).toEqual([]);
});

test('nothing outside the ledger opens a transaction or runs a query', () => {
  const outside = sourcesIn('activities', 'workers', 'client', 'server', 'cli');
  const intruders = outside.filter(({ text }) => /ledger\.(update\(|db\b|store\b)|TurnTransaction/.test(text));
  expect(intruders.map(({ file }) => file)).toEqual([]);
});
