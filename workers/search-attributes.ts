import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import type { NativeConnection } from '@temporalio/worker';
import { describeError } from '../protocol/errors.ts';
import type { Log } from '../protocol/operations.ts';
import { searchAttributes } from '../protocol/workflow.ts';

/** Temporal's numbers for the types. */
const valueTypes = { KEYWORD: 2, BOOL: 5 } as const;
/** A server learns of a new attribute when it next refreshes its cache of namespaces. */
const SPREAD_MS = 15_000;

const attributes = Object.entries(searchAttributes);

/** Asked by a query, since Temporal Cloud lets no worker list the attributes. It also catches one of another type. */
export function hasSearchAttributes(temporal: Client): Promise<boolean> {
  const terms = attributes.map(([name, type]) => `${name} = ${type === 'BOOL' ? 'true' : "'none'"}`);
  return temporal.workflow.count(terms.join(' AND ')).then(
    () => true,
    () => false,
  );
}

/** Registers the attributes where that is allowed. Says whether turns may set them: an unknown one would hang a workflow. */
export async function ensureSearchAttributes(
  temporal: Client,
  { operatorService }: NativeConnection,
  log: Log,
): Promise<boolean> {
  if (await hasSearchAttributes(temporal)) return true;
  const { namespace } = temporal.options;
  try {
    const { customAttributes } = await operatorService.listSearchAttributes({ namespace });
    const missing = attributes.filter(([name]) => !(name in customAttributes));
    const wanted = Object.fromEntries(missing.map(([name, type]) => [name, valueTypes[type]]));
    if (missing.length) await operatorService.addSearchAttributes({ namespace, searchAttributes: wanted });
    for (const until = performance.now() + SPREAD_MS; !(await hasSearchAttributes(temporal)); await sleep(100)) {
      if (performance.now() > until) throw new Error('they cannot be queried');
    }
    return true;
  } catch (error) {
    // Another worker may have registered them just now.
    if (await hasSearchAttributes(temporal)) return true;
    log.warn(
      { error: describeError(error), searchAttributes },
      'turns will have no search attributes until these are registered',
    );
    return false;
  }
}
