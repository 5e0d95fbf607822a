/** Fires when `ms` have passed, unless it is cancelled first. */
export function deadline(ms: number): { signal: AbortSignal; cancel: () => void } {
  const controller = new AbortController();
  const timeUp = () => controller.abort('timeUp');
  // A longer delay would overflow, and fire at once.
  const timer = setTimeout(timeUp, Math.min(Math.max(ms, 0) + 1, 2 ** 31 - 1));
  if (ms <= 0) timeUp();
  return { signal: controller.signal, cancel: () => clearTimeout(timer) };
}
