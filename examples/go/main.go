// Starts a turn or a batch with Temporal's SDK alone, and prints its result as JSON.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
)

type object = map[string]any

func run(kind, id string, request object) (result object, err error) {
	c, err := client.Dial(client.Options{
		HostPort:  os.Getenv("TEMPORAL_ADDRESS"),
		Namespace: os.Getenv("TEMPORAL_NAMESPACE"),
		// The SDK's own logger writes to stdout.
		Logger: slog.Default(),
	})
	if err != nil {
		return nil, err
	}
	defer c.Close()

	ctx := context.Background()
	workflow, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:        id,
		TaskQueue: cmp.Or(os.Getenv("PAWL_TASK_QUEUE"), "pawl"),
		// With this, the same id joins the same work and repeats none.
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
	}, kind, request)
	if err != nil {
		return nil, err
	}
	err = workflow.Get(ctx, &result)

	// A turn that failed or was aborted has its envelope in the details.
	var failed *temporal.ApplicationError
	var aborted *temporal.CanceledError
	if errors.As(err, &failed) && failed.HasDetails() {
		err = failed.Details(&result)
	} else if errors.As(err, &aborted) && aborted.HasDetails() {
		err = aborted.Details(&result)
	}
	return result, err
}

func main() {
	var request object
	args := os.Args[1:]
	switch {
	case len(args) == 4 && args[0] == "turn":
		request = object{"prompt": args[2], "workspace": object{"git": object{"url": args[3]}}}
	case len(args) >= 4 && args[0] == "batch":
		request = object{"prompt": args[2], "repos": args[3:], "canary": 1, "maxFailures": 3}
	default:
		fmt.Fprintln(os.Stderr, "Usage: go run . turn ID PROMPT URL, or go run . batch ID PROMPT URL...")
		os.Exit(2)
	}

	result, err := run(args[0], args[1], request)
	if err != nil {
		log.Fatal(err)
	}
	if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
		log.Fatal(err)
	}
	turnSucceeded := result["type"] == "TurnComplete" && result["error"] == nil
	if !turnSucceeded && result["status"] != "completed" {
		os.Exit(1)
	}
}
