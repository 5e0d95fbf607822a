// What pawl writes on a forge: commit messages, pull requests and comments.

import { formatCost, type Usage } from '../protocol/events.ts';
import { asCodeSpan, cutMiddle, oneLine } from '../protocol/text.ts';

const TITLE_BYTES = 72;
const SUMMARY_BYTES = 24 * 1024;
const ZERO_WIDTH = '\u200b';

/** A forge acts on each of these. A zero-width space after the match stops that, in a code span or out of one. */
const ACTIVE = [
  /(?<![a-z\d])@(?=[".-]*\w)/gi,
  /(?:[#!]|\bGH-)(?=\d)/gi,
  // A keyword some way before a link, or just before the key of an outside tracker.
  /\b[cfri](?=(?:los|ix|esolv|mplement|eopen)\w*\W+(?:[^\n]{0,200}?\/(?:issues|work_items|pulls?|merge_requests)\/\d|(?:issues?\W+)?[a-z]\w*-\d))/gi,
  /^[ \t>*_-]*(?=\/\w+(?![\w/]))/gm,
  // HTML, entities and images.
  /<(?=[a-z/!?])|&(?=#|[a-z]\w*;)|!(?=\[)/gi,
  /\[(?=(?:skip|no)[ _-]|(?:ci|actions)[ _-]skip)|^(?=(?:pawl-\w+|skip-checks|[\w-]+-by):)/gim,
];

/** Text that mentions nobody, closes nothing, runs no quick action, skips no CI and loads no image. */
export function defused(text: string): string {
  const plain = text.replace(/\r\n?|[\u2028\u2029]/g, '\n').replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, '');
  return ACTIVE.reduce((rest, pattern) => rest.replace(pattern, `$&${ZERO_WIDTH}`), plain.toWellFormed());
}

/** A turn, as far as a forge is told of it. */
export interface Report {
  turnId: string;
  /** The prompt, in one line. */
  task: string;
  answer: string | null;
  model?: string;
  usage: Usage;
  check?: { command: string; passed: boolean; isExact: boolean };
  /** The code of its error, or `aborted`. */
  failure?: string;
}

const firstSentence = (line: string) => line.split(/(?<=[\w`)]{3}[.!?])\s+(?=[\p{Lu}`])/u)[0] ?? '';

/** Without Markdown, and without a prefix that a forge takes to mean a draft. */
const plainLine = (line: string) =>
  line
    .replace(/^#+\s+|\*\*/g, '')
    .replace(/\[([^[\]]+)\]\([^()\s]+\)/g, '$1')
    .replace(/^(?:\s*(?:(?:title|summary|wip|draft):|[[(](?:wip|draft)[\])]))+/i, '')
    .trim();

const CHEER = /^(?:(?:all )?done|perfect|great|excellent|ok(?:ay)?|sure|all set)\s*[.!,:\u2013\u2014-]+\s+/i;
const FIRST_PERSON = /^I(?:['\u2019]ve| have)? (?:successfully |now )?(\p{Ll})(?=\w+ed\b)/u;
/** Sentences that would fit any change. */
const STOCK =
  /^(?:here(?:['\u2019]s| is| are)\b|summary of\b|what (?:I |was )?changed|(?:(?:all|the) )+(?:\d+ )?(?:tests?|checks?) (?:now |are (?:now )?)?pass|the (?:task|work|fix|change) is (?:now )?(?:done|complete))/i;

/** The answer's first sentence is the title, unless it says too little. Then the task's is. */
function headingOf({ answer, task }: Report): { title: string; summary: string } {
  const text = answer?.trim() ?? '';
  const [first = '', ...rest] = text.split('\n');
  const line = plainLine(first.slice(0, 1000));
  const said = firstSentence(line.replace(CHEER, '')).replace(FIRST_PERSON, (_, letter: string) =>
    letter.toUpperCase(),
  );
  const isTitle = /^[\p{L}\p{N}`].*\s\S+\s/u.test(said) && !/^```|:$/.test(said) && !STOCK.test(said);
  const sentence = isTitle ? said : firstSentence(plainLine(task));
  const whole = oneLine(sentence.replace(/\.$/, ''), TITLE_BYTES);
  const title = whole.replace(/(?<=.{40})\s\S*\.{3}$/, '...');
  const summary = title === line && rest.length ? rest.join('\n').trim() : text;
  // A forge refuses an empty title.
  return { title: defused(title).trim() || 'A change by pawl', summary: defused(cutMiddle(summary, SUMMARY_BYTES)) };
}

export const titleOf = (report: Report) => headingOf(report).title;

export function commitMessageOf(report: Report, trailers: string[], title?: string): string {
  const heading = headingOf(report);
  const subject = title ?? heading.title;
  const body = heading.summary.replace(/\.$/, '') === subject ? '' : heading.summary;
  // A keyword that ends the model's subject could pair with the start of its body.
  const parts = title ? [title, body] : [defused(`${subject}\n\n${body}`).trimEnd()];
  return [...parts, trailers.join('\n')].filter(Boolean).join('\n\n');
}

/** Marks what pawl wrote, so that a later attempt finds it. */
export const markerOf = (id: string) => `<!-- pawl ${Buffer.from(id).toString('base64url')} -->`;

/** A fence that is left open ends with its quote, and cannot swallow what follows. */
const contained = (text: string) => (/```|~~~/.test(text) ? text.replace(/^/gm, '> ') : text);

const code = (text: string) => asCodeSpan(defused(oneLine(text, 300)));

function footerOf({ turnId, model, usage, check, failure }: Report): string {
  const tokens = `${(usage.inputTokens + usage.outputTokens).toLocaleString('en-US')} tokens`;
  const where = check?.isExact ? 'on exactly these files' : 'but not on exactly these files';
  const result = check && `${code(check.command)} ${check.passed ? `passed, ${where}` : '**did not pass**'}`;
  return [
    `- **Check:** ${result ?? 'none was run'}`,
    `- **Cost:** ${usage.costUsd === undefined ? tokens : `${formatCost(usage.costUsd)} for ${tokens}`} on ${code(model ?? 'no model')}`,
    `- **Turn:** ${asCodeSpan(oneLine(turnId, 300))}${failure ? `, which ended as **${failure}**` : ''}`,
  ].join('\n');
}

/** The best first. "Type of changes" heads a list of boxes to tick. */
const SUMMARY_HEADINGS = [
  /^#+ +.*\b(?:summary|description|overview)\b.*$/im,
  /^#+ +(?!.*\b(?:types?|kind)\b).*\b(?:what|changes)\b.*$/im,
];

/** The summary goes under the template's heading for it, or else before the template. */
export function pullBodyOf(report: Report, threadId: string, template = ''): string {
  const summary = contained(headingOf(report).summary);
  const form = template.replaceAll('\r\n', '\n').trim();
  const place = SUMMARY_HEADINGS.find((pattern) => pattern.test(form));
  const filled = place ? [form.replace(place, (heading) => `${heading}\n\n${summary}\n`)] : [summary, form];
  return [...filled, '---', footerOf(report), markerOf(threadId)].filter(Boolean).join('\n\n');
}

/** `outcome` is pawl's own sentence, which may quote an error. */
export function commentOf(id: string, outcome: string, report?: Report): string {
  const answer = contained(defused(cutMiddle(report?.answer ?? '', SUMMARY_BYTES)));
  const words = defused(`${outcome}\n\n${answer}`).trimEnd();
  return [words, report && footerOf(report), markerOf(id)].filter(Boolean).join('\n\n');
}
