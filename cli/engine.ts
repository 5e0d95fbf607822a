// Settings of V8 for pawl's own processes. A program that uses the library keeps its own.
import { setFlagsFromString } from 'node:v8';

/** Optimising the HTTP parser's WebAssembly takes more time and memory than it ever gives back. */
export const skipWasmOptimizer = () => setFlagsFromString('--liftoff-only');

/** With much memory, V8 lets a heap grow to four times what is alive in it before it collects. */
export const collectSooner = () => setFlagsFromString('--heap-growing-percent=25');
