/** The kernel's name for each architecture, and its numbers for the calls that the filter looks at. */
const architectures = {
  x64: { audit: 0xc000003e, socket: 41, socketpair: 53, keyring: [248, 249, 250] },
  arm64: { audit: 0xc00000b7, socket: 198, socketpair: 199, keyring: [217, 218, 219] },
};
const IO_URING_SETUP = 425;
const X32_CALLS = 0x40000000;

export type Architecture = keyof typeof architectures;
export const isSupported = (arch: string): arch is Architecture => arch in architectures;

/** IPv4, IPv6 and netlink: the families that a network namespace confines. It does not confine Unix or vsock. */
const CONFINED_FAMILIES = [2, 10, 16];
const AF_UNIX = 1;
/** Stream and seqpacket. One end of a datagram pair could be pointed at any datagram socket of the host. */
const FIXED_PAIR_TYPES = [1, 5];
const SOCKET_TYPE_MASK = 0xf;

/** Offsets into `struct seccomp_data`. */
const field = { call: 0, arch: 4, firstArgument: 16, secondArgument: 24 };
const verdict = { allow: 0x7fff0000, kill: 0x80000000, notPermitted: 0x50001, noSuchCall: 0x50026 };

type Instruction = [code: number, skipIfTrue: number, skipIfFalse: number, operand: number];

const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const mask = (bits: number): Instruction => [0x54, 0, 0, bits];
const answer = (result: number): Instruction => [0x06, 0, 0, result];
const ifEqual = (value: number, ...then: Instruction[]): Instruction[] => [[0x15, 0, then.length, value], ...then];
const unlessEqual = (value: number, then: Instruction): Instruction[] => [[0x15, 1, 0, value], then];
const ifAtLeast = (value: number, then: Instruction): Instruction[] => [[0x35, 0, 1, value], then];
const allowOnly = (values: number[]): Instruction[] => [
  ...values.flatMap((value) => ifEqual(value, answer(verdict.allow))),
  answer(verdict.notPermitted),
];

/**
 * A classic BPF program that closes what namespaces and read-only mounts leave open: the host's Unix sockets and the
 * kernel's keyrings. A filter cannot read the address given to `connect`, so it refuses to make such a socket at all,
 * unless the mounts keep the host's out of reach.
 */
export function seccompFilter(arch: Architecture, allowsUnix = false): Uint8Array {
  const { audit, socket, socketpair, keyring } = architectures[arch];
  return assemble([
    // Other calling conventions number their calls differently, and would pass every check below.
    load(field.arch),
    ...unlessEqual(audit, answer(verdict.kill)),
    load(field.call),
    ...ifAtLeast(X32_CALLS, answer(verdict.noSuchCall)),
    // io_uring makes sockets without a system call. Its users fall back when it seems to be missing.
    ...ifEqual(IO_URING_SETUP, answer(verdict.noSuchCall)),
    ...keyring.flatMap((call) => ifEqual(call, answer(verdict.notPermitted))),
    ...ifEqual(
      socket,
      load(field.firstArgument),
      ...allowOnly([...CONFINED_FAMILIES, ...(allowsUnix ? [AF_UNIX] : [])]),
    ),
    ...(allowsUnix
      ? []
      : ifEqual(socketpair, load(field.secondArgument), mask(SOCKET_TYPE_MASK), ...allowOnly(FIXED_PAIR_TYPES))),
    answer(verdict.allow),
  ]);
}

function assemble(program: Instruction[]): Uint8Array {
  const bytes = Buffer.alloc(program.length * 8);
  for (const [index, [code, skipIfTrue, skipIfFalse, operand]] of program.entries()) {
    bytes.writeUInt16LE(code, index * 8);
    bytes.set([skipIfTrue, skipIfFalse], index * 8 + 2);
    bytes.writeUInt32LE(operand, index * 8 + 4);
  }
  return bytes;
}
