import { z } from 'zod';
import { describeError, UsageError } from './errors.ts';

const NOT_AN_OBJECT = 'its input must be a zod object, of zod 4';

export interface CustomToolContext {
  turnId: string;
  threadId: string;
  callId: string;
  /** The same for this call on every worker and after every reset, and for no other call. */
  idempotencyKey: string;
  /** Fires when the call must stop. */
  signal: AbortSignal;
  /** The turn's working folder. The tool runs in the worker, outside the sandbox. */
  workspace: string;
}

export interface CustomTool<Input = unknown> {
  name: string;
  description: string;
  input: z.ZodType<Input>;
  /** It changes nothing: it may overlap other calls, needs no approval, and its loss is not Fatal. */
  readOnly?: boolean;
  /** Returns text or a JSON value. Throw `RespondToModel` for a failure that the model should see; any other is Fatal. */
  run(input: Input, context: CustomToolContext): unknown;
}

export function defineTool<Input>(tool: CustomTool<Input>): CustomTool<Input> {
  parametersOf(tool);
  return tool;
}

export function parametersOf({ name, description, input, ...tool }: CustomTool): Record<string, unknown> {
  if (typeof name !== 'string' || !/^[\w-]{1,64}$/.test(name))
    throw new UsageError(`A tool's name must match [A-Za-z0-9_-]{1,64}, and "${name}" does not.`);
  try {
    if (typeof description !== 'string' || typeof tool.run !== 'function')
      throw new Error('it needs a description and a run function');
    if (typeof (tool.readOnly ?? false) !== 'boolean') throw new Error('readOnly must be true or false');
    if (!(input instanceof z.ZodType)) throw new Error(NOT_AN_OBJECT);
    const { $schema: _, ...parameters } = z.toJSONSchema(input, { io: 'input' });
    if (parameters.type !== 'object') throw new Error(NOT_AN_OBJECT);
    return parameters;
  } catch (error) {
    throw new UsageError(`Tool ${name}: ${describeError(error)}`);
  }
}

/** A failure that the model can be told the truth about. The turn goes on. */
export class RespondToModel extends Error {
  override name = 'RespondToModel';
}
