# Copy to .github/workflows/. Replace OWNER/pawl@v1 with where you keep pawl, at a commit that you trust.
# In the repository's settings, allow GitHub Actions to create pull requests.
#
# A push or a pull request made with the job's own token starts no workflow, so your checks do not run on the fix. To
# have them run, give pawl the token of a GitHub App or a personal token instead.
name: Fix a failing build

on:
  push:
    branches: [main]

permissions: {}

jobs:
  build:
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          # Otherwise the token stays on the disk, where commands can read it.
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: npm ci
      - id: test
        run: npm test

      # Setup can reach the registry, and the model cannot. With PAWL_URL, the workers' configuration has this instead.
      - id: configure
        if: failure() && steps.test.outcome == 'failure'
        run: |
          cat > "$RUNNER_TEMP/pawl.toml" <<'END'
          [environments.npm]
          setup = "npm ci --no-audit --no-fund"
          setup_hosts = ["registry.npmjs.org"]
          check = "npm test"
          END
      - id: pawl
        if: failure() && steps.test.outcome == 'failure'
        uses: OWNER/pawl@v1
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          # pawl pushes with it, and keeps it from the model and its commands.
          GITHUB_TOKEN: ${{ github.token }}
        with:
          prompt: npm test fails. Find the cause and fix it. Do not weaken or remove a test.
          config: ${{ runner.temp }}/pawl.toml
          environment: npm
          timeout: 20m
          pr: true

      # The checkout now holds what the model wrote, so no later step runs anything from it.
      - if: always() && steps.pawl.outputs.report-file != ''
        uses: actions/upload-artifact@v4
        with:
          name: pawl
          path: |
            ${{ steps.pawl.outputs.report-file }}
            ${{ steps.pawl.outputs.patch-file }}
