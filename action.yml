name: pawl
description: Run a coding-agent turn on the runner, or submit it to PAWL_URL.

# All but the first two are the flags of `pawl run` of the same name.
inputs:
  prompt:
    description: The task. Give this or prompt-file.
  prompt-file:
    description: A UTF-8 file that holds the task.
  check:
    description: A command that must pass before the turn can succeed.
  environment:
    description: An environment of the configuration, which installs dependencies and sets up the sandbox.
  setup:
    description: A command that runs in the sandbox before the model does.
  output-schema:
    description: A JSON Schema file that the final answer must fit.
  model:
    description: The model.
  provider:
    description: A provider of the configuration.
  reasoning-effort:
    description: none, minimal, low, medium, high, xhigh or max.
  config:
    description: The configuration file, for a turn on the runner.
  sandbox:
    description: read-only, workspace-write (the default) or danger-full-access.
  approval:
    description: never (the default), on-request, on-failure or always.
  reviewer:
    description: Who answers approvals, user (the default) or guardian.
  approval-timeout:
    description: How long an approval may wait. Default 1h.
  max-steps:
    description: The most model responses. Default 500.
  token-budget:
    description: The most tokens, uncached input plus output.
  max-cost:
    description: The most US dollars. Needs the model's prices.
  timeout:
    description: The most time on the model and on tools. Default 2h.
  wait-for-provider:
    description: How long to wait in all while the provider is unavailable.
  cd:
    description: The folder to work in. On the runner, the default is the job's workspace.
  repo:
    description: A repository to clone instead. With PAWL_URL, the default is this one.
  ref:
    description: Its branch, tag or commit. For this repository, the default is the run's commit.
  subdir:
    description: The folder of the workspace to start in.
  pr:
    description: true to push the change and open a pull request. On the runner it needs GITHUB_TOKEN in env.
  push:
    description: true to push the change, without a pull request.
  branch:
    description: The branch to push to. The default is pawl/ and the id, which a re-run keeps.
  base:
    description: The branch to merge into. The default is the run's branch, or else the repository's default.
  title:
    description: The pull request's title. The default comes from the model's answer.
  draft:
    description: true to open the pull request as a draft.
  watch:
    description: true to have your workers follow the pull request after the job has ended. Needs PAWL_URL.
  max-rounds:
    description: How many more turns the watch may start. Default 5.
  task-queue:
    description: The task queue, with PAWL_URL.
  id:
    description: The turn's id. The default is made from the repository, run, job, matrix leg and step.

outputs:
  status:
    description: completed, failed or aborted. Empty if the turn did not start or could not be followed.
    value: ${{ steps.turn.outputs.status }}
  exit-code:
    description: The turn's exit code, as from `pawl run`.
    value: ${{ steps.turn.outputs.exit-code }}
  error-code:
    description: The error's code, such as CheckFailed or Fatal, if the turn failed.
    value: ${{ steps.turn.outputs.error-code }}
  turn-id:
    description: The id of the turn that these outputs describe.
    value: ${{ steps.turn.outputs.turn-id }}
  final-message:
    description: The model's last message, up to 30,000 characters. Untrusted text.
    value: ${{ steps.turn.outputs.final-message }}
  final-message-file:
    description: A file with all of that message.
    value: ${{ steps.turn.outputs.final-message-file }}
  structured-output:
    description: The answer as one line of JSON, with output-schema. Untrusted text.
    value: ${{ steps.turn.outputs.structured-output }}
  patch-file:
    description: A file for `git apply` with the whole change. Empty if nothing changed.
    value: ${{ steps.turn.outputs.patch-file }}
  branch:
    description: The branch that was pushed. Empty if nothing was.
    value: ${{ steps.turn.outputs.branch }}
  commit:
    description: The commit that was pushed.
    value: ${{ steps.turn.outputs.commit }}
  pr-url:
    description: The pull request's URL. Empty if there is none.
    value: ${{ steps.turn.outputs.pr-url }}
  pr-number:
    description: The pull request's number.
    value: ${{ steps.turn.outputs.pr-number }}
  checked:
    description: true if the check passed on exactly the pushed files, else false. Empty if nothing was pushed.
    value: ${{ steps.turn.outputs.checked }}
  report-file:
    description: The turn's report, as one HTML page.
    value: ${{ steps.turn.outputs.report-file }}

# No script holds an expression: values reach them only through the environment.
runs:
  using: composite
  steps:
    - name: Build pawl
      shell: bash
      run: |
        node -e '
          const [major, minor] = process.versions.node.split(".").map(Number);
          process.exit(major > 20 || (major === 20 && minor >= 19) ? 0 : 1);
        ' || { echo '::error::pawl needs Node 20.19 or later on PATH. Add actions/setup-node before it.'; exit 2; }
        cd "$GITHUB_ACTION_PATH"
        if [ -d node_modules ] && [ -d dist ]; then exit 0; fi
        npm ci --include=dev --ignore-scripts --no-audit --no-fund
        npm run --silent build || { rm -rf dist; exit 2; }

    - name: Prepare the sandbox
      # A hosted runner is thrown away after the job. Any other machine's settings are its owner's.
      if: runner.environment == 'github-hosted' && runner.os == 'Linux' && inputs.sandbox != 'danger-full-access'
      shell: bash
      run: |
        if [ -n "${PAWL_URL:-}${TEMPORAL_ADDRESS:-}" ] || ! command -v sudo > /dev/null; then exit 0; fi
        if ! command -v bwrap > /dev/null; then
          sudo apt-get update -qq
          sudo apt-get install -qq --yes bubblewrap
        fi
        if [ "$(sysctl -n kernel.apparmor_restrict_unprivileged_userns 2> /dev/null)" = 1 ]; then
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
        fi

    - name: Run the turn
      id: turn
      shell: bash
      env:
        PAWL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        PAWL_ACTION_MATRIX: ${{ toJSON(matrix) }}
      # With exec, the signal of a cancelled job reaches pawl.
      run: exec node "$GITHUB_ACTION_PATH/bin/pawl.js" action
