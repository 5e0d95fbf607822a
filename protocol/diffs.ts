/** Some files: how many, and the names of the first. */
export interface FileList {
  count: number;
  names: string[];
}

/** Where a diff is not exact. An exact one has neither field. */
export interface DiffGaps {
  /** Too large to be covered, so any change to them is missing. The rest of the diff applies. */
  omitted?: FileList;
  /** Their part of the diff has `[redacted]` in place of a key, so it does not apply, or gives other bytes. */
  redacted?: FileList;
}

/** Percent-encoded, so that a list fits in an HTTP header. */
const MOST_NAME_CHARACTERS = 1500;

export function fileListOf(files: string[]): FileList | undefined {
  let size = 0;
  const names = files.filter(
    (file) => (size += encodeURIComponent(JSON.stringify(file)).length + 3) <= MOST_NAME_CHARACTERS,
  );
  return files.length ? { count: files.length, names } : undefined;
}

export function describeFiles({ count, names }: FileList): string {
  const others = count > names.length ? [`${count - names.length} more`] : [];
  return [...names.map((name) => JSON.stringify(name)), ...others].join(', ');
}

/** One sentence for each kind of gap. */
export function describeGaps({ omitted, redacted }: DiffGaps): string[] {
  return [
    omitted &&
      `The diff leaves out files that are too large, so any change to them is only in the workspace: ${describeFiles(omitted)}.`,
    redacted &&
      `The diff is not exact, because a key is redacted in it. Take these files from the workspace: ${describeFiles(redacted)}.`,
  ].filter((sentence) => sentence !== undefined);
}

export const gapsToHeaders = ({ omitted, redacted }: DiffGaps): Record<string, string> => ({
  ...(omitted && { 'pawl-omitted': encodeURIComponent(JSON.stringify(omitted)) }),
  ...(redacted && { 'pawl-redacted': encodeURIComponent(JSON.stringify(redacted)) }),
});

export function gapsFromHeaders(headers: Record<string, unknown>): DiffGaps {
  const gaps: DiffGaps = {};
  for (const name of ['omitted', 'redacted'] as const) {
    const value = headers[`pawl-${name}`];
    if (typeof value === 'string') gaps[name] = JSON.parse(decodeURIComponent(value)) as FileList;
  }
  return gaps;
}
