/** The workflow commands that GitHub's runner would find in a stream, whatever their names. */
export const commandsIn = (log) =>
  log.split(/\r\n?|\n/).flatMap((line) => /^\s*::(.*?)::/s.exec(line)?.[1] ?? /##\[(.*?)\]/s.exec(line)?.[1] ?? []);

export const HOSTILE = '::error::a\n \t::add-mask::b\r::endgroup::\nsee ##[warning]c\n:\x1b[0m:notice::d #\0#[error]e';
