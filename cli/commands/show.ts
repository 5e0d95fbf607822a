import { renderHtml } from '../../client/report/html.ts';
import { withSession } from '../session.ts';
import { printJson } from '../terminal.ts';
import { recordLines } from '../view/record.ts';
import { Screen } from '../view/screen.ts';

export function show(id: string, { json, html }: { json?: boolean; html?: boolean }): Promise<number> {
  return withSession({ json }, async ({ gateway }) => {
    const record = await gateway.record(id);
    if (json) printJson(record);
    else if (html) process.stdout.write(renderHtml(record));
    else new Screen(process.stdout, process.env).draw(recordLines(record));
    return 0;
  });
}
