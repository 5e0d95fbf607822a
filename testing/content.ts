import { z } from 'zod';
import type { Content } from './request.ts';

const imageUrl = z
  .string()
  .regex(/^data:[\w/]+;base64,/, 'must be a data URL')
  .transform((url) => ({
    mediaType: url.slice('data:'.length, url.indexOf(';')),
    data: url.slice(url.indexOf(',') + 1),
  }));

/** An image, as each of the three APIs spells it. */
const imageBlock = z.union([
  z.object({ image_url: imageUrl }).transform((block) => block.image_url),
  z.object({ image_url: z.object({ url: imageUrl }) }).transform((block) => block.image_url.url),
  z
    .object({ source: z.object({ media_type: z.string(), data: z.string() }) })
    .transform(({ source }) => ({ mediaType: source.media_type, data: source.data })),
]);

export const blockSchema = z.looseObject({ type: z.string(), text: z.string().optional() });

/** A block that is not text shows in the text as `[its type]`. */
export function contentOf(blocks: z.output<typeof blockSchema>[]): Content {
  const images = blocks.flatMap((block) => (block.text === undefined && imageBlock.safeParse(block).data) || []);
  return { text: blocks.map((block) => block.text ?? `[${block.type}]`).join('\n'), ...(images.length && { images }) };
}

export const contentSchema = z.union([
  z.string().transform((text): Content => ({ text })),
  z.array(blockSchema).transform(contentOf),
]);

export function readOrThrow<Shape>(schema: z.ZodType<Shape>, body: unknown): Shape {
  const parsed = schema.safeParse(body);
  if (!parsed.success) throw new Error(z.prettifyError(parsed.error));
  return parsed.data;
}
