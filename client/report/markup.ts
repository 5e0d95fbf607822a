// The console runs this folder in a browser, so only html.ts may use Node's API.

import type { html } from 'hono/html';
import { cutMiddle } from '../../protocol/text.ts';

export type Markup = ReturnType<typeof html>;

const HIDDEN = /(?![\t\n])[\p{Cc}\p{Bidi_Control}]/gu;

/** Spells out the characters that a browser would hide, or that would reorder the text around them. */
export const visible = (text: string) =>
  text.toWellFormed().replace(HIDDEN, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** A terminal's operating system commands, control sequences and choices of character set. */
// oxlint-disable-next-line no-control-regex
const ESCAPES = /\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[()][0-B]|\x1b[78=>c]/g;

/** What a program printed, less its colours, in at most about `bytes`. */
export const printed = (text: string, bytes: number) =>
  visible(fitted(text, bytes).replace(ESCAPES, '').replace(/\r\n?/g, '\n').trimEnd());

/** A UTF-16 unit takes at most three bytes, so most texts need no counting. */
export const fitted = (text: string, bytes: number) => (text.length * 3 > bytes ? cutMiddle(text, bytes) : text);
