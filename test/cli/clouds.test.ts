import fs from 'node:fs';
import path from 'node:path';
import {
  assumedRole,
  AWS_KEYS,
  webIdentity,
  eventsOf,
  eventStream,
  googleCredentials,
  googleToken,
  isolated,
  serve,
  serverSent,
} from '../model/cloud/loopback.ts';
import { Shell } from '../support/cli.ts';

const cmd = (file) => `env; cat ${file}; echo ran-it`;
const script = (file) => [
  eventsOf({ type: 'tool_use', id: 'c1', name: 'exec_command', input: { cmd: cmd(file) } }),
  eventsOf(),
];

const clouds = {
  async bedrock(shell) {
    const file = shell.write('../aws-config', '[default]\nregion=eu-west-1\n# made-up-note');
    const { url, requests } = await serve(...script(file).map((events) => eventStream(events)));
    return { requests, env: { ANTHROPIC_BEDROCK_BASE_URL: url, ...AWS_KEYS } };
  },
  async vertex(shell) {
    const credentials = googleCredentials(shell, (await serve(googleToken)).url);
    const { url, requests } = await serve(...script(credentials.GOOGLE_APPLICATION_CREDENTIALS).map(serverSent));
    const place = { ANTHROPIC_VERTEX_BASE_URL: url, CLOUD_ML_REGION: 'global', GOOGLE_CLOUD_PROJECT: 'acme' };
    return { requests, env: { ...place, ...credentials } };
  },
};

// The SDK's parts for STS load last of all, so this shows that the bundle has them.
clouds['bedrock with a role'] = async (shell) => {
  const { requests, env } = await clouds.bedrock(shell);
  const sts = await serve(assumedRole);
  return {
    requests,
    env: { ANTHROPIC_BEDROCK_BASE_URL: env.ANTHROPIC_BEDROCK_BASE_URL, ...webIdentity(sts.url)(shell) },
  };
};

test.each(Object.keys(clouds))(
  'a turn runs on %s from variables alone, and its credentials show nowhere',
  async (name) => {
    const shell = await Shell.create();
    fs.writeFileSync(shell.env.PAWL_CONFIG, '');
    const { requests, env } = await clouds[name](shell);
    const run = shell.pawl(['run', '--provider', name.split(' ')[0], '--json', 'Look around.'], {
      ...isolated(shell),
      ...env,
    });
    const { stdout, stderr } = await run.exit(0);

    expect(JSON.parse(requests[1].body).messages.at(-1).content[0].content).toContain('ran-it');
    const stored = fs
      .readdirSync(shell.env.PAWL_HOME, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => fs.readFileSync(path.join(entry.parentPath, entry.name), 'latin1'));
    expect(stored.join()).toContain('ran-it');
    expect([stdout, stderr, requests[1].body, ...stored].join().match(/made-up-[\w-]+/g)).toBeNull();
  },
);

test("the command loads a vendor's library only on demand", () => {
  const folder = path.join(import.meta.dirname, '../../dist/bin');
  const read = (file) => fs.readFileSync(path.join(folder, file), 'utf8');
  const reached = new Set(['pawl.js']);
  for (const file of reached) {
    for (const [, onDemand, name] of read(file).matchAll(/(?:from |import |(import\())"\.\/([\w-]+-[A-Z\d]{8}\.js)"/g))
      if (!onDemand || !/^(bedrock|vertex)-/.test(name)) reached.add(name);
  }
  const hasVendor = (file) => /@aws-sdk|@smithy|google-auth-library/.test(read(file));
  expect([...reached].some((file) => read(file).includes('import("./bedrock-'))).toBe(true);
  expect([...reached].filter(hasVendor)).toEqual([]);
});
