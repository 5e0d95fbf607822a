import { createRequire } from 'node:module';

/** The path of a built file, whether the caller runs from `dist/` or, as in tests, from the source. */
export const builtFile = (path: string): string => createRequire(import.meta.url).resolve(`#dist/${path}`);
