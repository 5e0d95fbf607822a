import { z } from 'zod';

export const fleetSchema = z.object({
  hosts: z.array(
    z.object({
      name: z.string(),
      taskQueue: z.string(),
      isAlive: z.boolean(),
      slots: z.int().nullable(),
      slotsInUse: z.int(),
    }),
  ),
  queue: z
    .array(z.object({ taskQueue: z.string(), waitingOn: z.string(), count: z.int() }))
    .describe('The open turns.'),
  spend: z
    .array(
      z.object({
        day: z.iso.date().describe('On which the turns ended, in UTC.'),
        team: z.string().nullable(),
        model: z.string(),
        costUsd: z.number().nullable(),
        tokens: z.int(),
        turns: z.int(),
      }),
    )
    .describe('Oldest first.'),
});

export type Fleet = z.infer<typeof fleetSchema>;
