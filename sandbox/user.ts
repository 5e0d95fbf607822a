// Who commands are in the Linux sandbox.

const isRoot = process.getuid?.() === 0;

/**
 * Root has no capabilities there, so programs that see id 0 go wrong: PostgreSQL refuses to start, and tar fails to give
 * files their owners. So it gets an ordinary id. Its rights, and the owner that the host sees, stay the same.
 */
export const SANDBOX_UID = isRoot ? 1000 : process.getuid?.();

/** For bubblewrap. */
export const USER_ARGUMENTS = isRoot ? ['--uid', String(SANDBOX_UID)] : [];
