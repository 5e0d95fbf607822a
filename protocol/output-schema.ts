import { dereference, Validator, type OutputUnit, type Schema } from '@cfworker/json-schema';
import { describeError } from './errors.ts';
import { isTooDeep } from './items.ts';
import { oneLine } from './text.ts';

export type JsonSchema = Record<string, unknown>;

const MAX_SCHEMA_CHARACTERS = 64 * 1024;
const VIOLATIONS_SHOWN = 5;
const LISTS = ['required', 'enum', 'anyOf', 'allOf', 'oneOf', 'prefixItems'];
const TYPES = ['object', 'array', 'string', 'number', 'integer', 'boolean', 'null'];

/** What makes a schema unusable. Found before any token is spent, where the validator would find it only afterwards. */
export function flawOf(schema: JsonSchema): string | undefined {
  if (isTooDeep(schema, 64)) return 'is nested too deeply';
  if (JSON.stringify(schema).length > MAX_SCHEMA_CHARACTERS) return 'must be at most 64 KiB';
  try {
    const parts = dereference(copyOf(schema));
    for (const part of Object.values(parts)) {
      if (typeof part === 'boolean') continue;
      const { $ref, __absolute_ref__: target, pattern, type = [] } = part;
      if (typeof $ref === 'string' && parts[target ?? $ref] === undefined)
        return `has a $ref that leads nowhere: ${$ref}`;
      if (typeof pattern === 'string') new RegExp(pattern, 'u');
      const unknown = [type].flat().find((name) => typeof name === 'string' && !TYPES.includes(name));
      if (unknown && !isInsideData(part)) return `has an unknown type: ${unknown}`;
      const misshapen = !isInsideData(part) && misshapenIn(part);
      if (misshapen) return misshapen;
    }
    // A schema that refers to itself without end overflows here.
    new Validator(copyOf(schema), draftOf(schema)).validate({});
    return undefined;
  } catch (error) {
    return `is not a usable JSON Schema: ${oneLine(describeError(error), 200)}`;
  }
}

function misshapenIn(part: Schema): string | undefined {
  const notList = LISTS.find((keyword) => part[keyword] !== undefined && !Array.isArray(part[keyword]));
  if (notList) return `has a value for "${notList}" that is not a list`;
  for (const pattern of Object.keys(part.patternProperties ?? {})) new RegExp(pattern, 'u');
  // The validator would let any value pass for {"name": "string"}.
  const isSchema = (value: unknown) => typeof value === 'boolean' || (value && typeof value === 'object');
  const [name] = Object.entries(part.properties ?? {}).find(([, value]) => !isSchema(value)) ?? [];
  return name === undefined ? undefined : `has a property that is not described by a schema: ${oneLine(name, 200)}`;
}

/** The validator marks up what it is given. */
const copyOf = (schema: JsonSchema) => JSON.parse(JSON.stringify(schema)) as Schema;

const isInsideData = ({ __absolute_uri__: uri = '' }: Schema) => /\/(examples?|x-[^/]*)(\/|$)/.test(uri);

const draftOf = ({ $schema }: JsonSchema) =>
  typeof $schema === 'string' && $schema.includes('draft-04') ? '4' : '2020-12';

/** The value that an answer spells. Models put a code fence around JSON even when told not to. */
export function readAnswer(answer: string): { value: unknown } | undefined {
  const text = answer.trim().replace(/^```\w*\s([^]*)```$/, '$1');
  try {
    const read = { value: JSON.parse(text) as unknown };
    return isTooDeep(read) ? undefined : read;
  } catch {
    return undefined;
  }
}

/** How an answer breaks a schema, or undefined if it fits. */
export function violationOf(schema: JsonSchema, answer: string): string | undefined {
  const read = readAnswer(answer);
  if (!read) return 'the answer is not JSON.';
  let errors: OutputUnit[];
  try {
    ({ errors } = new Validator(copyOf(schema), draftOf(schema), false).validate(read.value));
  } catch (error) {
    // A name with half a surrogate pair, for one.
    return `the answer cannot be checked (${oneLine(describeError(error), 200)}).`;
  }
  // An error in a field is also reported for everything around it, and once more as an additional property.
  const specific = errors.filter(({ keyword }) => !['properties', 'items', '$ref', 'false'].includes(keyword));
  const lines = (specific.length ? specific : errors).map(
    ({ instanceLocation, error }) => `at ${instanceLocation}: ${error}`,
  );
  return (
    lines
      .slice(0, VIOLATIONS_SHOWN)
      .map((line) => oneLine(line, 300))
      .join(' ') || undefined
  );
}
