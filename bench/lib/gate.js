/** Holds everyone who calls `pass` until `count` have. `opened` gives the time at which the last one came. */
export function gateFor(count) {
  let open;
  let waiting = 0;
  const opened = new Promise((resolve) => (open = resolve));
  function pass() {
    if (++waiting === count) open(performance.now());
    return opened;
  }
  return { pass, opened };
}
