import { EventEmitter } from 'node:events';
import { exec, reply, say, ScriptedModel } from 'pawl/testing';

const PROMPT = /^Run the plan of (\S+)$/;

export const promptFor = (turnId) => `Run the plan of ${turnId}`;
const promptIn = (items) => items.findLast((item) => item.role === 'user' && PROMPT.test(item.text));
const turnOf = ({ items }) => PROMPT.exec(promptIn(items)?.text ?? '')?.[1];

/** Plays each turn's plan. Emits `request` with the turn's id before it answers. */
export class Model extends EventEmitter {
  plans = new Map();
  /** By turn: a function from the parts of the next answer to what is sent instead. */
  spoilers = new Map();

  async start() {
    this.server = await ScriptedModel.start((request) => this.#answer(request));
  }

  /** Asks for the first calls that the history lacks. So a step that pawl forgets is asked for again, with the same marks. */
  #answer(request) {
    const turnId = turnOf(request);
    const known = new Set(request.items.map((item) => item.callId));
    const steps = this.plans.get(turnId).map((calls) => calls.filter(({ id }) => !known.has(id)));
    const calls = steps.find((step) => step.length) ?? [];
    // Only a whole response has this message, which is how the checker knows where a retry budget begins.
    const parts = [...calls.map(({ id, cmd }) => exec(id, cmd)), say(`End of a response in ${turnId}`)];
    this.emit('request', turnId);
    return this.spoilers.get(turnId)?.(parts) ?? reply(...parts);
  }

  /** Every request that arrived, refused ones too. */
  get log() {
    return this.server.requests.map((request) => ({
      turnId: turnOf(request),
      at: performance.timeOrigin + request.at,
      items: request.items.map(({ type, role, callId, text }) => ({ type, role, callId, text: text.slice(0, 300) })),
    }));
  }
}
