const sorted = (values) => values.toSorted((a, b) => a - b);

export const sum = (values) => values.reduce((a, b) => a + b, 0);
export const mean = (values) => sum(values) / values.length;

export function median(values) {
  const middle = (values.length - 1) / 2;
  return mean(sorted(values).slice(Math.floor(middle), Math.ceil(middle) + 1));
}

/** By nearest rank, so it is always a value that was seen. */
export const percentile95 = (values) => sorted(values)[Math.ceil(values.length * 0.95) - 1];

export const gaps = (times) => times.slice(1).map((time, index) => time - times[index]);

/** Measures each contender once a round, with another one first each time. Gives each one's results by its name. */
export async function inTurns(rounds, contenders) {
  const names = Object.keys(contenders);
  const results = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const place of names.keys()) {
      const name = names[(round + place) % names.length];
      results[name].push(await contenders[name]());
    }
  }
  return results;
}
