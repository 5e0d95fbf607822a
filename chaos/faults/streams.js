import { fault as provider, partial, reply } from 'pawl/testing';
import { withPace } from '../../dist/testing/replies.js';
import { MAX_RETRIES } from '../cluster.js';
import { now, until } from '../time.js';

/** Spoils the next answers of whichever turn asks next. */
const spoil =
  (times, answer) =>
  async (fault, { model, random }) => {
    let left = times(random);
    const spoiler = (parts) => {
      if (--left === 0) model.spoilers.delete(fault.turnId);
      return answer(parts, random);
    };
    model.on('request', function take(turnId) {
      if (model.spoilers.has(turnId)) return;
      model.off('request', take);
      model.spoilers.set(turnId, spoiler);
      Object.assign(fault, { at: now(), turnId });
    });
    return Boolean(await until('a request to spoil', () => fault.turnId));
  };

const withinBudget = (random) => random.between(1, MAX_RETRIES);

/** Some calls arrive whole, and the next part does not. */
function cutShort(parts, random) {
  const whole = random.between(0, parts.length - 1);
  return random.pick([provider.cut, provider.endEarly])(...parts.slice(0, whole), partial(parts[whole]));
}

const serverError = (_, random) => provider.status(random.pick([500, 502, 503]));
const tooMany = () => provider.status(429, {}, { 'retry-after-ms': '300' });

export const streamFaults = {
  'cut-stream': spoil(withinBudget, cutShort),
  'slow-stream': spoil(withinBudget, (parts) => withPace(reply(...parts), 150)),
  'throttle-429': spoil(withinBudget, tooMany),
  'throttle-5xx': spoil(withinBudget, serverError),
  // It lasts as long as the turn, so only the budget ends the requests.
  'provider-down': spoil(
    () => Infinity,
    (parts, random) => random.pick([cutShort, serverError, tooMany])(parts, random),
  ),
};
