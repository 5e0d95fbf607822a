import { createHash } from 'node:crypto';

export type Random = ReturnType<typeof randomFor>;

/** Choices that depend only on the seed and on a name, so that the order in which work happens cannot change them. */
export function randomFor(seed: number, name: string) {
  let draws = 0;
  const fraction = () => createHash('sha256').update(`${seed}/${name}/${draws++}`).digest().readUInt32BE() / 2 ** 32;
  const between = (least: number, most: number) => least + Math.floor(fraction() * (most - least + 1));
  const pick = <Choice>(choices: readonly Choice[]) => choices[between(0, choices.length - 1)]!;
  const shuffled = <Item>(items: readonly Item[]) =>
    items
      .map((item) => ({ item, place: fraction() }))
      .sort((a, b) => a.place - b.place)
      .map(({ item }) => item);
  return { between, pick, shuffled };
}
