import { z } from 'zod';

export const MAX_IMAGE_BYTES = 5 * 1024 * 1024;

const signatures = {
  'image/png': /^\x89PNG\r\n/,
  'image/jpeg': /^\xff\xd8\xff/,
  'image/gif': /^GIF8[79]a/,
  'image/webp': /^RIFF[^]{4}WEBP/,
};

type MediaType = keyof typeof signatures;

const mediaTypes = Object.keys(signatures) as MediaType[];

/** By its first bytes, since providers refuse an image whose declared type is wrong. */
export function mediaTypeOf(base64: string): MediaType | undefined {
  const start = /^[A-Za-z0-9+/]{16}/.test(base64) ? atob(base64.slice(0, 16)) : '';
  return mediaTypes.find((type) => signatures[type].test(start));
}

export const imageSchema = z
  .strictObject({
    mediaType: z.enum(mediaTypes),
    /** Base64. */
    data: z
      .string()
      .refine((data) => Math.floor(data.replace(/==?$/, '').length * 0.75) <= MAX_IMAGE_BYTES, 'must be at most 5 MiB')
      .refine((data) => data.length % 4 === 0 && !/[^A-Za-z0-9+/]/.test(data.replace(/==?$/, '')), 'must be base64'),
  })
  .refine(({ mediaType, data }) => mediaTypeOf(data) === mediaType, 'is not an image of that mediaType');

export type Image = z.infer<typeof imageSchema>;
