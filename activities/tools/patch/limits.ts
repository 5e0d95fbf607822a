const MIB = 1024 * 1024;

/** A patch is applied in the worker's memory and on its event loop, which other turns share. */
export const limits = {
  patchBytes: 4 * MIB,
  chunks: 5000,
  pathBytes: 4096,
  nameBytes: 255,
  /** Of a file to update or move. A file of any size can be deleted. */
  fileBytes: 16 * MIB,
  fileLines: 500_000,
  /** Lines compared in one file. A long line counts once per 64 characters. */
  searchEffort: 20_000_000,
  /** The sum over a patch's updates and moves. */
  totalFileBytes: 64 * MIB,
};

export const inMib = (bytes: number): string => `${bytes / MIB} MiB`;
