import { z } from 'zod';
import { RespondToModel } from '../protocol/custom-tools.ts';
import { imageSchema, MAX_IMAGE_BYTES, mediaTypeOf } from '../protocol/images.ts';
import type { Sandbox } from '../sandbox/index.ts';
import { readVisible } from './files/visible.ts';
import type { Tool } from './tool.ts';

const input = z.object({ path: z.string().min(1).max(4096).describe('A PNG, JPEG, GIF or WebP file of up to 5 MiB.') });

export function viewImage(sandbox: Sandbox): Tool<z.infer<typeof input>> {
  return {
    name: 'view_image',
    description: 'Shows you an image file, such as a screenshot.',
    input,
    readOnly: true,
    overlaps: true,
    async run({ path }, context) {
      const read = await readVisible(sandbox, path, MAX_IMAGE_BYTES + 3, context);
      if (read.type === 'notRead') return { outcome: read.outcome, text: 'The image was not read.' };
      const data = read.content.toString('base64');
      const { data: image } = imageSchema.safeParse({ mediaType: mediaTypeOf(data), data });
      if (!image) throw new RespondToModel(`${path} is not a PNG, JPEG, GIF or WebP image of up to 5 MiB.`);
      return { outcome: 'completed', text: `The image ${path} is attached.`, images: [image] };
    },
  };
}
