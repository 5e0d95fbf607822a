import fs from 'node:fs/promises';
import path from 'node:path';
import { z } from 'zod';
import { type GitFolders, gitFoldersOf, objectFormatOf, readMetadata, repositoryRoot } from './repository.ts';
import { copyExcludes, ignoresWorkspace } from './workspace-files.ts';

const layoutSchema = z.object({
  /** The repository's root, or the workspace if there is none. Diffs name paths from here. */
  root: z.string(),
  /** The top folder whose ignore rules count. */
  ignoreRoot: z.string(),
});

/** A git directory of pawl's own whose work tree is the workspace. All paths are real. */
export interface ShadowRepository extends z.infer<typeof layoutSchema> {
  gitDir: string;
  workspace: string;
}

/** This file outranks every `.gitattributes`, so content is stored and compared raw. */
const RAW_ATTRIBUTES = '* -text !eol !crlf !filter !ident !working-tree-encoding !diff\n';

const configFor = (objectFormat: string) => `[core]
repositoryFormatVersion = 1
fileMode = true
protectNTFS = false
protectHFS = false
compression = 1
bigFileThreshold = 32m
[extensions]
${objectFormat === 'sha1' ? '' : `objectFormat = ${objectFormat}`}
`;

/** The layout is fixed on first use, so that a later `git init` does not change what the snapshots cover. */
export async function openShadowRepository(gitDir: string, workspace: string): Promise<ShadowRepository> {
  const layoutFile = path.join(gitDir, 'layout.json');
  const saved = await readMetadata(layoutFile);
  if (saved.length > 0) return { gitDir, workspace, ...layoutSchema.parse(JSON.parse(saved.toString())) };

  const root = (await repositoryRoot(workspace)) ?? workspace;
  await initialize(gitDir, await gitFoldersOf(root));
  const shadow = { gitDir, workspace, root, ignoreRoot: root };
  if (root !== workspace) {
    await copyExcludes(shadow);
    if (await ignoresWorkspace(shadow)) shadow.ignoreRoot = workspace;
  }
  // Last, and whole or not at all: its presence says that the directory is complete.
  await fs.writeFile(`${layoutFile}.new`, JSON.stringify({ root, ignoreRoot: shadow.ignoreRoot }));
  await fs.rename(`${layoutFile}.new`, layoutFile);
  return shadow;
}

/** What `git init` would make, without the process and its templates. */
async function initialize(gitDir: string, source: GitFolders | undefined): Promise<void> {
  await fs.mkdir(gitDir, { recursive: true, mode: 0o700 });
  await Promise.all(
    ['objects/info', 'refs', 'info'].map((name) => fs.mkdir(path.join(gitDir, name), { recursive: true })),
  );
  const files = {
    HEAD: 'ref: refs/heads/unused\n',
    config: configFor(source ? await objectFormatOf(source) : 'sha1'),
    'info/attributes': RAW_ATTRIBUTES,
    'objects/info/alternates': source ? `${JSON.stringify(path.join(source.common, 'objects'))}\n` : '',
  };
  await Promise.all(Object.entries(files).map(([name, text]) => fs.writeFile(path.join(gitDir, name), text)));
}
