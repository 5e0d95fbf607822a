# Copy to .github/workflows/. Replace OWNER/pawl@v1 with where you keep pawl, at a commit that you trust.
# In the repository's settings, allow GitHub Actions to create pull requests.
name: Fix a failing build

on:
  push:
    branches: [main]

permissions: {}

jobs:
  # The model works here, where the token can only read.
  build:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      fixed: ${{ steps.pawl.outputs.status == 'completed' && steps.pawl.outputs.patch-file != '' }}
    steps:
      - uses: actions/checkout@v5
        with:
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
        with:
          prompt: npm test fails. Find the cause and fix it. Do not weaken or remove a test.
          config: ${{ runner.temp }}/pawl.toml
          environment: npm
          timeout: 20m

      - if: always() && steps.pawl.outputs.report-file != ''
        uses: actions/upload-artifact@v4
        with:
          name: pawl
          path: |
            ${{ steps.pawl.outputs.report-file }}
            ${{ steps.pawl.outputs.patch-file }}

  # This job can write, and runs nothing that the model wrote.
  pull-request:
    needs: build
    if: failure() && needs.build.outputs.fixed == 'true'
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: pawl
          path: ${{ runner.temp }}/pawl
      - name: Open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          branch="pawl/fix-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
          git switch --create "$branch"
          git apply --index "$RUNNER_TEMP/pawl/changes.patch"
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --quiet --message 'Fix the failing build'
          git push origin "$branch"
          gh pr create --base "$GITHUB_REF_NAME" --head "$branch" --title 'Fix the failing build' \
            --body "A model wrote this change. Report: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
