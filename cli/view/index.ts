import { isGitHubActions } from './escape.ts';
import { GitHubView } from './github.ts';
import { HumanView } from './human.ts';
import { jsonView, type View, type ViewOptions } from './view.ts';

const baseView = (options: ViewOptions) => (options.json ? jsonView(options) : new HumanView(options));

export function createView(options: ViewOptions): View {
  return isGitHubActions(options.env) ? new GitHubView(options, baseView) : baseView(options);
}
