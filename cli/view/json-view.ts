import { plainText } from './plain-text.ts';
import type { View, ViewOptions } from './view.ts';

/** What `JSON.stringify` lets through, though terminals, line readers or (`##[`) CI runners act on it. */
const UNSAFE = /[\x7f-\x9f\u2028\u2029\p{Bidi_Control}]|(?<=##)\[/gu;

const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

export const jsonLine = (value: unknown) => `${JSON.stringify(value).replace(UNSAFE, escaped)}\n`;

export function jsonView({ stdout, stderr }: ViewOptions): View {
  return {
    event: (event) => void stdout.write(jsonLine(event)),
    notice: (text) => void stderr.write(`${plainText(text)}\n`),
    close() {},
  };
}
