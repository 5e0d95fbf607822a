import { z } from 'zod';
import type { Tool } from './tool.ts';

const input = z.object({
  plan: z
    .array(z.object({ step: z.string().min(1).max(500), status: z.enum(['pending', 'in_progress', 'completed']) }))
    .max(100),
});

export const updatePlan: Tool<z.infer<typeof input>> = {
  name: 'update_plan',
  description:
    'Shows whoever follows the turn your plan. Send all of it each time. Worth it only for work of several stages.',
  input,
  readOnly: true,
  overlaps: true,
  run: async ({ plan }) => ({ outcome: 'completed', text: 'The plan is updated.', plan }),
};
