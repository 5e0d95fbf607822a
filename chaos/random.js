import { createHash } from 'node:crypto';

/** Choices that depend only on the seed and on a name, so that the order in which work happens cannot change them. */
export function randomFor(seed, name) {
  let draws = 0;
  const fraction = () => createHash('sha256').update(`${seed}/${name}/${draws++}`).digest().readUInt32BE() / 2 ** 32;
  const between = (least, most) => least + Math.floor(fraction() * (most - least + 1));
  const pick = (choices) => choices[between(0, choices.length - 1)];
  const shuffled = (items) =>
    items
      .map((item) => ({ item, place: fraction() }))
      .sort((a, b) => a.place - b.place)
      .map(({ item }) => item);
  return { between, pick, shuffled };
}
