// Arguments as models really write them. A value is changed only where its JSON Schema leaves one meaning for it.
import { isTooDeep } from '../protocol/items.ts';
import { isObject, listOf } from '../protocol/json.ts';
import { shellQuoted } from '../protocol/text.ts';

type Fields = Record<string, unknown>;

const fieldsOf = (value: unknown): Fields => (isObject(value) ? value : {});

const COMMAND_NAMES = ['cmd', 'command'];

/** What other agents' tools call the same thing, in lower case and without underscores. */
const SYNONYMS = [
  COMMAND_NAMES,
  ['workdir', 'cwd', 'workingdirectory', 'workingdir'],
  ['path', 'filepath', 'filename', 'file', 'targetfile', 'absolutepath'],
  ['oldstring', 'oldstr', 'oldtext'],
  ['newstring', 'newstr', 'newtext'],
  ['content', 'contents', 'filetext'],
  ['input', 'patch', 'patchtext'],
  ['message', 'prompt'],
];

const spellingOf = (name: string) => name.toLowerCase().replace(/[_-]/g, '');
const meaningOf = (name: string) => SYNONYMS.find((names) => names.includes(spellingOf(name)))?.[0] ?? spellingOf(name);

/** Doing it twice changes nothing more. What cannot be mended is left for the tool's validation to name. */
export function normalizeArguments(input: Fields, schema: Fields): Fields {
  const normalized = normalizeFields(input, alternativesOf(schema, schema), schema);
  return isTooDeep(normalized) ? input : normalized;
}

/** A schema from a server can refer to itself. */
const MOST_SUBSCHEMAS = 100;

/** The plain schemas of which a value must fit one. An empty schema, which takes anything, stands for what is unclear. */
function alternativesOf(schema: unknown, root: Fields, budget = { left: MOST_SUBSCHEMAS }): Fields[] {
  if (!isObject(schema) || budget.left-- <= 0) return [{}];
  if (schema.type !== undefined || schema.properties !== undefined) return [schema];
  const { $ref, anyOf, oneOf, allOf } = schema;
  if (typeof $ref === 'string' && /^#(\/|$)/.test($ref)) {
    const steps = $ref.split('/').slice(1);
    const target = steps.reduce<unknown>((parent, step) => fieldsOf(parent)[step], root);
    return alternativesOf(target, root, budget);
  }
  const branches = listOf(anyOf ?? oneOf ?? (listOf(allOf).length === 1 ? allOf : undefined));
  return branches.length ? branches.flatMap((branch) => alternativesOf(branch, root, budget)) : [schema];
}

const typeOf = (value: unknown) => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);

/** Those of the alternatives that take values of this one's type. */
function fitting(value: unknown, alternatives: Fields[]): Fields[] {
  return alternatives.filter((schema) => {
    const types = schema.type === undefined ? listOf(schema.enum).map(typeOf) : [schema.type].flat();
    if (types.length === 0 || (value === null && schema.nullable === true)) return true;
    return types.includes(typeOf(value)) || (types.includes('integer') && Number.isInteger(value));
  });
}

function normalizeValue(given: unknown, alternatives: Fields[], root: Fields): unknown {
  const spelled = typeof given === 'string' && !fitting(given, alternatives).length ? spelledBy(given) : undefined;
  const value = spelled !== undefined && fitting(spelled, alternatives).length ? spelled : given;
  if (isObject(value)) return normalizeFields(value, alternatives, root);
  const [schema, ...others] = fitting(value, alternatives);
  if (!Array.isArray(value) || !schema || others.length || schema.prefixItems) return value;
  const items = alternativesOf(schema.items, root);
  return value.map((item) => normalizeValue(item, items, root));
}

/** The number, boolean, array or object that a string spells. */
function spelledBy(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text.trim().replace(/^(true|false)$/i, (word) => word.toLowerCase()));
  } catch {
    return undefined;
  }
  // A long id would come out as another one.
  const isRounded = typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return value === null || isRounded || isTooDeep(value) ? undefined : value;
}

function normalizeFields(input: Fields, alternatives: Fields[], root: Fields): Fields {
  const [schema, ...others] = fitting(input, alternatives);
  if (!schema || others.length) return input;
  const properties = new Map(Object.entries(fieldsOf(schema.properties)));
  const required = listOf(schema.required);
  const aliases = aliasesIn(input, schema);
  const renamed = new Set(aliases.values());

  const entries = Object.entries(input).flatMap(([key, given]): [string, unknown][] => {
    if (renamed.has(key)) return [];
    const name = aliases.get(key) ?? key;
    const allowed = alternativesOf(properties.get(name) ?? schema.additionalProperties, root);
    const isWords = COMMAND_NAMES.includes(name) && !fitting(given, allowed).length && fitting('', allowed).length > 0;
    const value = (isWords ? commandOf(given) : undefined) ?? normalizeValue(given, allowed, root);
    const isOptional = properties.has(name) && !required.includes(name);
    return isOptional && meansDefault(name, value, allowed) ? [] : [[name, value]];
  });
  const fields = Object.fromEntries(entries);
  // A property that was dropped leaves room for its alias.
  return entries.length < Object.keys(input).length ? normalizeFields(fields, alternatives, root) : fields;
}

/** The property that each unknown key stands for, where there is one such key and one such property. */
function aliasesIn(input: Fields, schema: Fields): Map<string, string> {
  const names = Object.keys(fieldsOf(schema.properties));
  const unknown = Object.keys(input).filter((key) => !names.includes(key) && input[key] !== null);
  // Where any key is welcome, an unknown one may mean itself.
  const isOpen = Boolean(schema.additionalProperties ?? schema.patternProperties);
  const aliases = new Map<string, string>();
  for (const name of unknown.length ? names : []) {
    const isGiven = Object.hasOwn(input, name) && input[name] !== null;
    if (isGiven || (isOpen && !listOf(schema.required).includes(name))) continue;
    const meansIt = (other: string) => meaningOf(other) === meaningOf(name);
    const [key, another] = unknown.filter(meansIt);
    if (key !== undefined && another === undefined && names.filter(meansIt).length === 1) aliases.set(key, name);
  }
  return aliases;
}

/** Null, or a timeout of zero, where the schema gives it no meaning of its own. */
function meansDefault(name: string, value: unknown, alternatives: Fields[]): boolean {
  const fits = fitting(value, alternatives);
  if (value === null) return fits.length === 0;
  const forbidsZero = ({ minimum, exclusiveMinimum }: Fields) => Number(minimum) > 0 || Number(exclusiveMinimum) >= 0;
  return value === 0 && /timeout/i.test(name) && fits.every(forbidsZero);
}

/** Shell text for an array of words. One with `&&` or `|` in it could be meant as a word or as syntax, and is left. */
function commandOf(words: unknown): string | undefined {
  if (!Array.isArray(words) || !words.every((word) => typeof word === 'string')) return undefined;
  const [program = '', flag = '', script] = words;
  if (words.length === 1) return program;
  if (words.length === 3 && /^(\/usr)?(\/bin\/)?bash$/.test(program) && /^-l?c$/.test(flag)) return script;
  if (words.some((word) => /^(&&?|\|\|?|;|\d?[<>]{1,2}(&\d)?)$/.test(word))) return undefined;
  return words.map((word) => (/^[\w.:@+=,/-]+$/.test(word) ? word : shellQuoted(word))).join(' ');
}

/**
 * The schema as models follow it best, and as every server's grammar takes it: an optional property is not also
 * nullable, and an integer lacks the bounds that only say that it is one.
 */
export function plainSchemaOf(schema: Fields): Fields {
  const plain = { ...schema };
  const inside = (value: unknown) => (isObject(value) ? plainSchemaOf(value) : value);
  if (plain.minimum === Number.MIN_SAFE_INTEGER) delete plain.minimum;
  if (plain.maximum === Number.MAX_SAFE_INTEGER) delete plain.maximum;
  for (const key of ['items', 'prefixItems', 'additionalProperties', 'anyOf', 'oneOf', 'allOf']) {
    const value = plain[key];
    if (value !== undefined) plain[key] = Array.isArray(value) ? value.map(inside) : inside(value);
  }
  for (const key of ['properties', '$defs', 'definitions']) {
    if (!isObject(plain[key])) continue;
    const entries = Object.entries(plain[key]).map(([name, value]) => {
      const isOptional = key === 'properties' && !listOf(plain.required).includes(name);
      return [name, inside(isOptional && isObject(value) ? withoutNull(value) : value)];
    });
    plain[key] = Object.fromEntries(entries);
  }
  return plain;
}

function withoutNull(schema: Fields): Fields {
  const { anyOf, ...rest } = schema;
  const branches = listOf(anyOf).filter((branch) => fieldsOf(branch).type !== 'null');
  const types = listOf(schema.type).filter((type) => type !== 'null');
  let plain: Fields;
  if (branches.length > 0 && branches.length < listOf(anyOf).length) {
    plain = branches.length === 1 ? { ...fieldsOf(branches[0]), ...rest } : { ...rest, anyOf: branches };
  } else if (types.length > 0 && types.length < listOf(schema.type).length) {
    plain = { ...schema, type: types.length === 1 ? types[0] : types };
  } else return schema;
  if (plain.default === null) delete plain.default;
  if (Array.isArray(plain.enum)) plain.enum = plain.enum.filter((value) => value !== null);
  return plain;
}
