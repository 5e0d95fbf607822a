import { z } from 'zod';
import { describeError, UsageError } from '../../protocol/errors.ts';
import type { Secrets } from '../../protocol/secrets.ts';
import { cutMiddle } from '../../protocol/text.ts';
import { MAX_OUTPUT_BYTES, RespondToModel, type Tool, type ToolContext } from './tool.ts';

const NOT_AN_OBJECT = 'its input must be a zod object, of zod 4';

export interface CustomToolContext extends Pick<
  ToolContext,
  'signal' | 'idempotencyKey' | 'turnId' | 'threadId' | 'callId'
> {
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

function parametersOf({ name, description, input, ...tool }: CustomTool): Record<string, unknown> {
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

export function toTool(custom: CustomTool, secrets: Secrets): Tool {
  const parameters = parametersOf(custom);
  const { name, description, input, readOnly = false } = custom;
  const bounded = (text: string) => cutMiddle(secrets.redact(text), MAX_OUTPUT_BYTES);
  return {
    name,
    description,
    input,
    parameters,
    readOnly,
    overlaps: readOnly,
    async run(given, { signal, idempotencyKey, turnId, threadId, callId, sandbox }) {
      try {
        const output = await custom.run(given, {
          signal,
          idempotencyKey,
          turnId,
          threadId,
          callId,
          workspace: sandbox.workspace,
        });
        if (output === undefined) throw new Error('it returned nothing');
        const text = typeof output === 'string' ? output : JSON.stringify(output);
        return { outcome: 'completed', text: bounded(text.trim() ? text : 'Done, with no output.') };
      } catch (error) {
        // By name, since a tools file may have its own copy of pawl.
        if ((error as Error | undefined)?.name === 'RespondToModel')
          throw new RespondToModel(bounded((error as Error).message));
        if (signal.aborted) return { outcome: 'aborted', text: '' };
        throw new Error(bounded(describeError(error)));
      }
    },
  };
}
