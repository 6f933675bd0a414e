name: Fix the tests

on:
  schedule:
    - cron: 17 3 * * *
  workflow_dispatch:

# The repository's settings must also allow Actions to create pull requests.
permissions:
  contents: write
  pull-requests: write

jobs:
  fix:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Here, since the sandbox has no network.
      - run: cargo fetch
      - run: npm install --global --allow-scripts=@anthropic-ai/claude-code @anthropic-ai/claude-code@2.1.358
      - id: agent
        uses: OWNER/shotclock@v0.1.0
        with:
          job: .github/shotclock/nightly/job.toml
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ github.token }}
      - if: always() && steps.agent.outputs.dir != ''
        uses: actions/upload-artifact@v5
        with:
          name: shotclock
          path: |
            ${{ steps.agent.outputs.dir }}
            ${{ steps.agent.outputs.page }}
