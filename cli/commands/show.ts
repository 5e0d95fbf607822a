import { renderHtml } from '../../client/report/html.ts';
import { withSession } from '../session.ts';
import { printJson } from '../terminal.ts';
import { recordLines } from '../view/record.ts';
import { printLines } from '../view/screen.ts';

/** A CI runner would act on `::name::` and `##[name]`. With these entities, a browser shows the same page. */
const withoutRunnerCommands = (page: string) =>
  page.replace(/^((?:[^\S\n]|\p{Cf})*)::/gmu, '$1&#58;:').replaceAll('##[', '##&#91;');

export function show(id: string, { json, html }: { json?: boolean; html?: boolean }): Promise<number> {
  return withSession({ json }, async ({ gateway }) => {
    const record = await gateway.record(id);
    if (json) printJson(record);
    else if (html) process.stdout.write(withoutRunnerCommands(renderHtml(record)));
    else printLines(recordLines(record));
    return 0;
  });
}
