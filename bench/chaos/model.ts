// The scripted model, which asks for the calls of each turn's plan and records every request.
import { EventEmitter, once } from 'node:events';
import { reply, say, ScriptedModel, type Item, type ModelRequest, type Reply } from 'pawl/testing';
import { appendTo, type Request } from './checker/evidence.ts';
import { planNamedIn, type Plan } from './plans.ts';
import { HOST } from './servers.ts';

const OUTPUT_KEPT = 300;

/** pawl's own notes are in tags, and may quote a sub-agent's prompt. */
const planOfItem = (item: Item) =>
  item.type === 'message' && item.role === 'user' && !item.text.startsWith('<') ? planNamedIn(item.text) : undefined;
const planOf = ({ items }: ModelRequest) => items.map(planOfItem).findLast(Boolean) ?? '';

function shortened(item: Item): Request['items'][number] {
  if (item.type === 'output') return { type: 'output', callId: item.callId, text: item.text.slice(0, OUTPUT_KEPT) };
  if (item.type === 'call') return { type: 'call', callId: item.callId };
  return item.type === 'message' ? { type: 'message', role: item.role } : { type: 'reasoning' };
}

export type Parts = ReturnType<typeof say>[];
export type Model = Awaited<ReturnType<typeof startModel>>;

export async function startModel(evidence: string) {
  const known = new Map<string, { turnId: string; plan: Plan }>();
  const assignments = new EventEmitter();
  /** By turn: what is sent in place of the parts of its next answer. */
  const overrides = new Map<string, (parts: Parts) => Reply>();
  const arrivals = new EventEmitter<{ request: [turnId: string] }>();

  /** Says which turn runs a plan. */
  function assign(plan: Plan, turnId: string): void {
    known.set(plan.name, { turnId, plan });
    assignments.emit(plan.name);
  }

  // It asks for the first calls that the history lacks. So a step that pawl forgets comes again, with the same marks.
  async function answer(request: ModelRequest): Promise<Reply> {
    // The server would keep them all. One that it refuses as malformed is in `malformed`.
    server.requests.length = 0;
    const name = planOf(request);
    // A turn that pawl itself starts can get here before the workload has heard of it.
    if (!known.has(name)) await once(assignments, name);
    const { turnId, plan } = known.get(name)!;
    const at = performance.timeOrigin + request.at;
    appendTo(evidence, 'requests', [{ turnId, at, items: request.items.map(shortened) }]);

    const asked = new Set(request.items.flatMap((item) => (item.type === 'call' ? item.callId : [])));
    const steps = plan.steps.map((calls) => calls.filter(({ id }) => !asked.has(id)));
    const calls = steps.find((step) => step.length) ?? [];
    // Only a whole response has this message, which is how the checker knows where a retry budget begins.
    const parts = [...calls.map(({ part }) => part), say(`End of a response in ${name}`)];
    arrivals.emit('request', turnId);
    return overrides.get(turnId)?.(parts) ?? reply(...parts);
  }

  const server = await ScriptedModel.start(answer, { host: HOST });
  return { url: server.url, malformed: server.malformed, assign, overrides, arrivals };
}
