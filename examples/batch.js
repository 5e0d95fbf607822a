// Queues one turn for each repository, and prints one line for each as it ends.
import { connect } from 'pawl';

const [batch, prompt, ...urls] = process.argv.slice(2);
if (urls.length === 0) {
  console.error('Usage: node batch.js NAME PROMPT REPOSITORY_URL...');
  process.exit(2);
}

const client = await connect();
try {
  const turns = [];
  for (const [index, url] of urls.entries()) {
    // With fixed ids, running this again joins the same turns and repeats none.
    const job = { id: `${batch}-${index + 1}`, prompt, workspace: { git: { url } } };
    turns.push(await client.start({ ...job, labels: { batch }, fairnessKey: batch, priority: 4 }));
  }
  await Promise.all(turns.map(report));
} finally {
  await client.close();
}

async function report(turn) {
  const { status, error, changedFiles } = await turn.result({ onStalled: console.error });
  console.log(JSON.stringify({ id: turn.id, status, error: error?.code, changedFiles }));
  if (status !== 'completed') process.exitCode = 1;
}
