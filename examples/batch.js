// Runs one batch with a turn for each repository, and prints one line for each when all have ended.
import { connect } from 'pawl';

const [id, prompt, ...repos] = process.argv.slice(2);
if (repos.length === 0) {
  console.error('Usage: node batch.js ID PROMPT REPOSITORY_URL...');
  process.exit(2);
}

const client = await connect();
try {
  // With a fixed id, running this again joins the same batch and repeats no turn.
  const batch = await client.startBatch({ id, prompt, repos, canary: 1, maxFailures: 3 });
  const report = await batch.result({ onStalled: console.error });
  for (const { name, status, error, changedFiles } of report.items) {
    console.log(JSON.stringify({ name, status, error: error?.code, changedFiles }));
  }
  if (report.status !== 'completed') process.exitCode = 1;
} finally {
  await client.close();
}
