/* oxlint-disable no-control-regex -- control characters are this file's subject */

// Each sequence may lack its end, as a delta can. None runs past its line, so a stray one hides little.
const CONTROL_STRING = /(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]*/;
const CONTROL_SEQUENCE = /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]?/;
const SHORT_ESCAPE = /\x1b[ -/]*[0-~]?/;
const ESCAPES = new RegExp([CONTROL_STRING, CONTROL_SEQUENCE, SHORT_ESCAPE].map(({ source }) => source).join('|'), 'g');

/**
 * Text that cannot command a terminal or reorder what it shows. Of the controls, only tabs and newlines stay.
 * Safety rests on the last pass, which looks at single characters, so it holds however a text is cut in pieces.
 */
export function plainText(text: string): string {
  return text
    .toWellFormed()
    .replace(/\r\n?|[\u2028\u2029]/g, '\n')
    .replace(ESCAPES, '')
    .replace(/(?![\t\n])[\p{Cc}\p{Bidi_Control}]/gu, '');
}
