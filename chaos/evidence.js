import fs from 'node:fs';
import path from 'node:path';

/** Each list becomes a file with one JSON value a line. */
export function writeEvidence(folder, lists) {
  for (const [name, values] of Object.entries(lists)) {
    fs.writeFileSync(path.join(folder, `${name}.jsonl`), values.map((value) => `${JSON.stringify(value)}\n`).join(''));
  }
}
