// That a batch runs each item once, and reports it as it is.
import type { Evidence } from './evidence.ts';

export function* wrongItems({ batches, stored }: Evidence) {
  for (const { id, names, started, reported, trouble } of batches) {
    if (trouble) yield `batch ${id} was given up on before its end (${trouble})`;
    for (const name of names) {
      // A turn's title is its prompt, which ends in the name of its plan.
      const [turn, ...twins] = stored.filter(({ title }) => title.endsWith(` ${name}`));
      const starts = started.filter((each) => each === name).length;
      const item = reported.find((each) => each.name === name);
      if (!turn || twins.length) yield `item ${name} has ${turn ? twins.length + 1 : 0} turns`;
      else if (starts !== 1) yield `item ${name} was announced ${starts} times`;
      else if (item?.turnId !== turn.turnId || item.status !== turn.status) {
        yield `item ${name} is reported as ${item?.status} in ${item?.turnId}, but is ${turn.status} in ${turn.turnId}`;
      }
    }
  }
}
