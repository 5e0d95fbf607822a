import { HumanView } from './human-view.ts';
import { jsonView } from './json-view.ts';
import type { View, ViewOptions } from './view.ts';

export type { View, ViewOptions } from './view.ts';

export function createView(options: ViewOptions): View {
  return options.json ? jsonView(options) : new HumanView(options);
}
