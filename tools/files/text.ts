import { cutMiddle, showNul } from '../../protocol/text.ts';

const LINE_BYTES = 2000;

export const withLf = (text: string): string => text.replaceAll('\r\n', '\n');

/** A file as the model sees it: no BOM, LF endings, and U+FFFD for bytes that are not UTF-8. */
export const textOf = (content: Buffer): string => withLf(new TextDecoder().decode(content));

export const linesOf = (text: string): string[] => (text ? text.replace(/\n$/, '').split('\n') : []);

/** One line in the layout of `cat -n`, which models know. `index` counts from 0. */
export const numbered = (line: string, index: number, bytes = LINE_BYTES): string =>
  `${index + 1}\t${showNul(cutMiddle(line, bytes))}`;

const BOM = Buffer.from('\uFEFF');

/** Empty if the file has none. */
export const bomOf = (content: Buffer): Buffer =>
  content.subarray(0, content.subarray(0, BOM.length).equals(BOM) ? BOM.length : 0);
