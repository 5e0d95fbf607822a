// Bundles the workflow when the package is built, so that no worker has to run webpack when it starts.
import { writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

const workflowsPath = fileURLToPath(new URL('../dist/workflows/index.js', import.meta.url));
const { code } = await bundleWorkflowCode({
  workflowsPath,
  // One copy serves all workflows, which would otherwise each load their own. So no module there may hold state.
  preloadModules: [workflowsPath],
  logger: new DefaultLogger('WARN'),
});

// The SDK insists on a source map, and would index a real one at every start. The bundle is readable as it is.
const emptyMap = btoa(JSON.stringify({ version: 3, file: 'workflow-bundle.js', sources: [], names: [], mappings: '' }));
await writeFile(
  new URL('../dist/workflow-bundle.js', import.meta.url),
  code.replace(/(?<=\/\/# sourceMappingURL=data:[^,]*,)[\w+/=]+\s*$/, emptyMap),
);
