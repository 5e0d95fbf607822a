import { stripVTControlCharacters } from 'node:util';
import type { html } from 'hono/html';
import { cutMiddle } from '../../protocol/text.ts';

export type Markup = ReturnType<typeof html>;

const HIDDEN = /(?![\t\n])[\p{Cc}\p{Bidi_Control}]/gu;

/** Spells out the characters that a browser would hide, or that would reorder the text around them. */
export const visible = (text: string) =>
  text.toWellFormed().replace(HIDDEN, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** What a program printed, less its colours, in at most about `bytes`. */
export const printed = (text: string, bytes: number) =>
  visible(stripVTControlCharacters(fitted(text, bytes)).replace(/\r\n?/g, '\n').trimEnd());

export const fitted = (text: string, bytes: number) =>
  Buffer.byteLength(text) > bytes ? cutMiddle(text, bytes) : text;
