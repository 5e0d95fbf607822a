import { parseJsonObject } from '../../protocol/calls.ts';

/** An error body in one shape, however the provider or its gateway spelled it. */
export interface ErrorBody {
  /** Every field that may name the error, the most specific first. */
  codes: string[];
  message: string;
  /** An HTTP status given inside the body, as OpenRouter's numeric `code` is. */
  status?: number;
  /** Unix seconds. */
  resetsAt?: number;
}

type Fields = Record<string, unknown>;

const fieldsOf = (value: unknown): Fields => (typeof value === 'object' && value !== null ? (value as Fields) : {});
const isText = (value: unknown): value is string => typeof value === 'string' && value.trim() !== '';

/** `body` is a parsed event, or the text of an HTTP response: JSON, an array of it, HTML or nothing. */
export function readErrorBody(body: unknown): ErrorBody {
  const parsed = typeof body === 'string' ? parseJsonObject(`{"body":${body}}`)?.body : body;
  const outer = fieldsOf(Array.isArray(parsed) ? parsed[0] : parsed);
  const error = { ...outer, ...fieldsOf(outer.error) };
  const details = fieldsOf(error.details);
  const codes = [details.error_code, details.code, error.code, error.type, error.status, outer.error];
  const text =
    typeof body === 'string' ? body.replace(/<(style|script)[^]*?<\/\1>|<[^<>]*>/gi, ' ') : JSON.stringify(body);
  // OpenRouter's own message says only that the provider behind it failed.
  const message = [[error.message, outer.error, error.detail, text].find(isText), fieldsOf(error.metadata).raw];
  return {
    codes: codes.filter(isText).map((code) => code.toLowerCase()),
    message: message.filter(isText).join(': ').replace(/\s+/g, ' ').trim(),
    status: [error.code, error.status].map(Number).find((status) => status >= 400 && status < 600),
    resetsAt: Number(error.resets_at) || undefined,
  };
}
