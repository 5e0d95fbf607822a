import { readdir } from 'node:fs/promises';
import path from 'node:path';
import { describeError } from '../protocol/errors.ts';
import { oneLine } from '../protocol/text.ts';
import { exists, foldersDownTo, readStart, realPathInside } from './agents-files.ts';

const MOST_SKILLS = 100;
const FRONT_MATTER_BYTES = 16 * 1024;
const NAME_BYTES = 100;
const DESCRIPTION_BYTES = 1024;

interface Skill {
  name: string;
  description: string;
  file: string;
}

/** The skills in `.agents/skills` of each folder from `root` down to `folder`. The model reads a skill's file itself. */
export async function readSkills(root: string, folder: string, hiddenPaths: string[]) {
  const skills: Skill[] = [];
  const warnings: string[] = [];
  const leaveOut = (file: string, error: unknown) => warnings.push(`${file} was left out: ${describeError(error)}.`);

  const files: string[] = [];
  // The nearest come first, so that they are the last to fall to the limit.
  for (const each of foldersDownTo(root, folder).reverse()) {
    const parent = path.join(each, '.agents', 'skills');
    if (!(await exists(parent))) continue;
    try {
      for (const name of (await readdir(await realPathInside(parent, root, hiddenPaths))).sort()) {
        const file = path.join(parent, name, 'SKILL.md');
        if (files.length <= MOST_SKILLS && (await exists(file))) files.push(file);
      }
    } catch (error) {
      leaveOut(parent, error);
    }
  }
  if (files.length > MOST_SKILLS) {
    warnings.push(`At most ${MOST_SKILLS} skills are listed, so ${files.pop()} and those after it were left out.`);
  }

  for (const file of files) {
    try {
      const bytes = await readStart(file, FRONT_MATTER_BYTES, root, hiddenPaths);
      const { name, description } = await frontMatterOf(bytes);
      if (!description) throw new Error('its front matter has no description');
      skills.push({
        name: oneLine(name || path.basename(path.dirname(file)), NAME_BYTES),
        description: oneLine(description, DESCRIPTION_BYTES),
        file,
      });
    } catch (error) {
      leaveOut(file, error);
    }
  }
  return { skills, warnings };
}

async function frontMatterOf(bytes: Buffer): Promise<{ name: string; description: string }> {
  // Leniently, because a stray byte in the body, or a character that the cut has split, is no fault of the front matter.
  const text = new TextDecoder().decode(bytes).replaceAll('\r\n', '\n').trimStart();
  const [, block] = /^---[ \t]*\n(.*?\n)?(?:---|\.\.\.)[ \t]*(?:\n|$)/s.exec(text) ?? [];
  if (/[\0\uFFFD]/.test(block ?? text.slice(0, 4))) throw new Error('it is not UTF-8 text');
  if (block === undefined) throw new Error('it does not start with a name and a description between two lines of ---');
  // In the bundled command, a dynamic import of a CommonJS package has only its default.
  const { parseDocument } = (await import('yaml')).default;
  // Each field is parsed alone, so that a mistake in one that pawl does not use costs nothing.
  const fieldOf = (key: string) => {
    const [entry = '', written = ''] =
      new RegExp(`^["']?${key}["']?[ \\t]*:(.*(?:\\n(?:[ \\t].*)?$)*)`, 'm').exec(block) ?? [];
    // With the failsafe schema, `no` and `1.10` stay text.
    const document = parseDocument(entry, { schema: 'failsafe' });
    const value = document.errors.length ? undefined : document.get(key);
    // People write `description: Use when: ...` and `description: [Beta] ...`, which YAML takes for something else.
    return (typeof value === 'string' ? value : written).trim();
  };
  return { name: fieldOf('name'), description: fieldOf('description') };
}
