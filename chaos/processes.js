import fs from 'node:fs';

function read(pid, file) {
  try {
    return fs.readFileSync(`/proc/${pid}/${file}`, 'latin1');
  } catch {
    return '';
  }
}

/** The live processes that have `text` in their arguments or their environment. */
export function processesNaming(text) {
  return fs
    .readdirSync('/proc')
    .filter((pid) => /^\d+$/.test(pid) && (read(pid, 'cmdline').includes(text) || read(pid, 'environ').includes(text)))
    .map((pid) => ({ pid: Number(pid), command: read(pid, 'cmdline').replaceAll('\0', ' ').slice(-200) }));
}
