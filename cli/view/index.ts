import { isGitHubActions } from './github-commands.ts';
import { GitHubView } from './github-view.ts';
import { HumanView } from './human-view.ts';
import { jsonView } from './json-view.ts';
import type { View, ViewOptions } from './view.ts';

export type { View } from './view.ts';

const baseView = (options: ViewOptions) => (options.json ? jsonView(options) : new HumanView(options));

export function createView(options: ViewOptions): View {
  return isGitHubActions(options.env) ? new GitHubView(options, baseView) : baseView(options);
}
