"""Starts a turn or a batch with Temporal's SDK alone, and prints its result as JSON."""

import asyncio
import json
import os
import sys

from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, CancelledError, WorkflowAlreadyStartedError

USAGE = "Usage: start.py turn ID PROMPT URL, or start.py batch ID PROMPT URL..."


async def run(kind: str, workflow_id: str, request: dict) -> dict:
    client = await Client.connect(
        os.environ.get("TEMPORAL_ADDRESS") or "localhost:7233",
        namespace=os.environ.get("TEMPORAL_NAMESPACE") or "default",
    )
    try:
        await client.start_workflow(
            kind,
            request,
            id=workflow_id,
            task_queue=os.environ.get("PAWL_TASK_QUEUE") or "pawl",
            # With these two, the same id joins the same work and repeats none.
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
        )
    except WorkflowAlreadyStartedError:
        pass  # It has ended, and its result is there to read.
    try:
        return await client.get_workflow_handle(workflow_id).result()
    except WorkflowFailureError as error:
        # A turn that failed or was aborted has its envelope in the details.
        if isinstance(error.cause, (ApplicationError, CancelledError)) and error.cause.details:
            return error.cause.details[0]
        sys.exit(str(error.cause))


def main() -> int:
    match sys.argv[1:]:
        case ["turn", workflow_id, prompt, url]:
            request = {"prompt": prompt, "workspace": {"git": {"url": url}}}
            result = asyncio.run(run("turn", workflow_id, request))
            succeeded = result["type"] == "TurnComplete" and not result.get("error")
        case ["batch", workflow_id, prompt, *urls] if urls:
            request = {"prompt": prompt, "repos": urls, "canary": 1, "maxFailures": 3}
            result = asyncio.run(run("batch", workflow_id, request))
            succeeded = result["status"] == "completed"
        case _:
            print(USAGE, file=sys.stderr)
            return 2
    print(json.dumps(result))
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
