import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { RespondToModel } from '../protocol/custom-tools.ts';
import { imageSchema, MAX_IMAGE_BYTES, mediaTypeOf } from '../protocol/images.ts';
import { BYTES_PER_TOKEN, COMMAND_HEADER, shellQuoted as quoted } from '../protocol/text.ts';
import type { Sandbox } from '../sandbox/index.ts';
import { runShell } from './shell.ts';
import type { Tool } from './tool.ts';

const input = z.object({ path: z.string().min(1).max(4096).describe('A PNG, JPEG, GIF or WebP file of up to 5 MiB.') });

const TIMEOUT_MS = 30_000;

/** The file is read by a command, so that the sandbox decides what can be seen. */
export function viewImage(sandbox: Sandbox): Tool<z.infer<typeof input>> {
  return {
    name: 'view_image',
    description: 'Shows you an image file, such as a screenshot.',
    input,
    readOnly: true,
    overlaps: true,
    async run({ path }, { sandbox: policy, signal, lease }) {
      const cmd = `set -o pipefail; test -f ${quoted(path)} || { echo 'there is no such file'; exit 1; }; head -c ${MAX_IMAGE_BYTES + 3} < ${quoted(path)} | base64`;
      const limits = { timeoutMs: TIMEOUT_MS, maxOutputTokens: (2 * MAX_IMAGE_BYTES) / BYTES_PER_TOKEN };
      // A read-only call must leave no process, and run no start command, so it has a sandbox of its own.
      const own = { ...policy, id: randomUUID(), start: undefined, allowHosts: [], mayGainHosts: false };
      const reading = runShell(sandbox, { cmd, ...limits }, { sandbox: own, signal, lease });
      const { outcome, text } = await reading.finally(() => sandbox.stop(own.id));
      if (outcome === 'aborted' || outcome === 'rejected') return { outcome, text: 'The image was not read.' };
      const output = text.replace(COMMAND_HEADER, '');
      if (outcome !== 'completed') throw new RespondToModel(`${path} cannot be read: ${output.slice(0, 300)}`);
      const data = output.replace(/\s/g, '');
      const { data: image } = imageSchema.safeParse({ mediaType: mediaTypeOf(data), data });
      if (!image) throw new RespondToModel(`${path} is not a PNG, JPEG, GIF or WebP image of up to 5 MiB.`);
      return { outcome: 'completed', text: `The image ${path} is attached.`, images: [image] };
    },
  };
}
