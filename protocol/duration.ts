const unitMs = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Reads `90s`, `10m`, `2h` or `1h30m` as milliseconds; undefined for anything else. */
export function parseDuration(text: string): number | undefined {
  let total = 0;
  const rest = text.trim().replace(/(\d{1,12}(?:\.\d{1,6})?)(ms|s|m|h|d)/gy, (_, count: string, unit: string) => {
    total += Number(count) * unitMs[unit as keyof typeof unitMs];
    return '';
  });
  return rest === '' && text.trim() !== '' ? Math.round(total) : undefined;
}

/** For people: `240ms`, `3.2s`, `4m 5s`, `2h 3m`. */
export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  const [large, small] =
    seconds < 3600
      ? [`${Math.floor(seconds / 60)}m`, `${seconds % 60}s`]
      : [`${Math.floor(seconds / 3600)}h`, `${Math.floor(seconds / 60) % 60}m`];
  return small.startsWith('0') ? large : `${large} ${small}`;
}
