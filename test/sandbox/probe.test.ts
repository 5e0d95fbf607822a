import { Secrets } from '../../protocol/secrets.ts';
import { Sandbox } from '../../sandbox/sandbox.ts';
import { findProgram } from '../../workers/programs.ts';
import { useSandbox } from './fixtures.ts';

const { newProject } = useSandbox();

const refusal = (message) => ({ error: { kind: 'Sandbox', message: expect.stringMatching(message) } });

test('only a sandboxed mode needs bubblewrap', async () => {
  const sandbox = new Sandbox(new Secrets(), () => Promise.reject(new Error('Run apt install bubblewrap.')));
  await expect(sandbox.probe('danger-full-access')).resolves.toBeUndefined();
  await expect(sandbox.probe('read-only')).rejects.toMatchObject(refusal(/apt install bubblewrap/));
});

test('a blocked bubblewrap is refused with the cause and the remedy; only a success is remembered', async () => {
  const script = '#!/bin/sh\necho "bwrap: setting up uid map: Permission denied" >&2; exit 1';
  const programs = [
    newProject().write('bwrap', script, 0o755),
    '/no/such/bwrap',
    await findProgram('bwrap'),
    '/unused',
  ];
  const sandbox = new Sandbox(new Secrets(), async () => programs.shift());
  await expect(sandbox.probe('read-only')).rejects.toMatchObject(refusal(/uid map[^]*AppArmor[^]*Docker[^]*danger/));
  await expect(sandbox.probe('read-only')).rejects.toMatchObject(refusal(/ENOENT/));
  await sandbox.probe('read-only');
  await sandbox.probe('workspace-write');
  expect(programs).toEqual(['/unused']);
});

test('another operating system is refused by name', async () => {
  const { platform } = process;
  Object.defineProperty(process, 'platform', { value: 'freebsd' });
  const probing = new Sandbox(new Secrets(), () => findProgram('bwrap')).probe('read-only');
  Object.defineProperty(process, 'platform', { value: platform });
  await expect(probing).rejects.toMatchObject(refusal(/needs Linux.*macOS.*freebsd/));
});
