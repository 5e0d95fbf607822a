# Example rules over the workers' /metrics. docs/operating/runbook.md says what to do about each code.
groups:
  - name: pawl
    rules:
      - alert: PawlFatalTurn
        expr: sum(increase(pawl_turns_total{code="Fatal"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A turn ended Fatal. Find it with pawl ls --status failed, and look at its workspace.

      - alert: PawlCannotWork
        expr: sum by (code) (increase(pawl_turns_total{code=~"Unauthorized|UsageLimitExceeded|SandboxError"}[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: Turns fail with {{ $labels.code }}, and will until someone acts.

      - alert: PawlManyFailures
        expr: sum(rate(pawl_turns_total{end="failed"}[30m])) / sum(rate(pawl_turns_total[30m])) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over a quarter of turns fail.

      - alert: PawlProviderUnsteady
        expr: >-
          sum(rate(pawl_retries_total{kind="transport_retry"}[10m]))
          > 0.2 * sum(rate(pawl_model_response_seconds_count[10m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: There is more than one transport retry for every five responses.

      - alert: PawlQueueSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(pawl_queue_wait_seconds_bucket[30m]))) > 600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Turns wait over ten minutes to start. Add workers, or raise max_active_turns.

      - alert: PawlApprovalWaiting
        expr: max(pawl_open_turns{waiting_on="approval"}) > 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: For half an hour there has always been an approval to answer.

      - alert: PawlWebhooksGivenUp
        expr: delta(max(pawl_outbox_messages{state="given_up"})[1h:1m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A webhook or a trace was given up. pawl doctor names its receiver.

      - alert: PawlNoWorkers
        expr: absent(pawl_lost_calls_total)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker is being scraped.
