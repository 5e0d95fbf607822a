import { parametersOf, RespondToModel, type CustomTool } from '../protocol/custom-tools.ts';
import { describeError } from '../protocol/errors.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { cutMiddle, showNul } from '../protocol/text.ts';
import { MAX_OUTPUT_BYTES, type Tool } from './tool.ts';

export function toTool(custom: CustomTool, secrets: Secrets): Tool {
  const parameters = parametersOf(custom);
  const { name, description, input, readOnly = false } = custom;
  const bounded = (text: string) => cutMiddle(showNul(secrets.redact(text)), MAX_OUTPUT_BYTES);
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
