import { existsSync } from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { UsageError } from '../protocol/errors.ts';
import type { Workspace } from '../protocol/events.ts';
import { parseStart, type Scheduling, type TurnOptions, type TurnRequest } from '../protocol/request.ts';
import { readImage, readSchema } from './files.ts';
import type { CommonFlags } from './session.ts';

export interface TurnFlags
  extends CommonFlags, Omit<TurnOptions, 'outputSchema'>, Pick<TurnRequest, 'ifBusy'>, Scheduling {
  outputSchema?: string;
  image?: string[];
  id?: string;
  cd?: string;
  repo?: string;
  ref?: string;
  detach?: boolean;
  label?: Record<string, string>;
}

/** Undefined if the flags name none. */
export function workspaceFrom({ cd, repo, ref }: TurnFlags): Workspace | undefined {
  if (ref !== undefined && repo === undefined) throw new UsageError('--ref needs --repo.');
  // Most likely an unset variable, and the current folder is not what was meant.
  if (cd === '') throw new UsageError('--cd: must not be empty.');
  if (repo === undefined) return cd === undefined ? undefined : { path: path.resolve(cd) };
  return { git: { url: existsSync(repo) ? pathToFileURL(repo).href : repo, ...(ref !== undefined && { ref }) } };
}

export async function startFrom(flags: TurnFlags, fields: TurnRequest) {
  const { json, config, cd, repo, ref, detach, label, image, outputSchema, ...named } = flags;
  return parseStart({
    ...named,
    labels: label,
    images: image && (await Promise.all(image.map(readImage))),
    outputSchema: outputSchema === undefined ? undefined : await readSchema(outputSchema),
    ...fields,
  });
}
