import { z } from 'zod';
import type { RunningAgent } from '../protocol/workflow.ts';
import type { Tool } from './tool.ts';

const input = z.object({
  message: z
    .string()
    .trim()
    .min(1)
    .max(200_000)
    .describe('The whole task. The sub-agent sees nothing else of this conversation.'),
  thread_id: z.string().max(1000).optional().describe('Continues an earlier sub-agent, which remembers its work.'),
});

/** Admits a sub-agent's turn, or throws `RespondToModel` or the signal's reason. Asking again with the same `id` gives the same one. */
export type StartAgent = (
  parentId: string,
  task: { id: string; prompt: string; resume?: string },
  signal: AbortSignal,
) => Promise<RunningAgent>;

export function spawnAgent(startAgent: StartAgent): Tool<z.infer<typeof input>> {
  return {
    name: 'spawn_agent',
    description:
      'Gives a task to a sub-agent, waits, and returns its final answer. It works in this workspace with your tools and rights, ' +
      'and spends your budget. Several in one response run at once, so give them different files.',
    input,
    overlaps: true,
    // Each of its own calls is judged when it makes it.
    intentOf: () => ({ canWrite: false }),
    async run({ message, thread_id }, { turnId, idempotencyKey, signal }) {
      const id = `${turnId}/agent-${idempotencyKey.split(':').slice(-2).join('-')}`;
      try {
        const agent = await startAgent(turnId, { id, prompt: message, resume: thread_id }, signal);
        return { outcome: 'completed', text: '', agent };
      } catch (error) {
        if (signal.aborted && error === signal.reason) return { outcome: 'aborted', text: 'No sub-agent was started.' };
        throw error;
      }
    },
  };
}
