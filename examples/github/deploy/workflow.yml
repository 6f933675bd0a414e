name: Deploy

on: workflow_dispatch

permissions:
  contents: read

concurrency: deploy

jobs:
  deploy:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: npm install --global --allow-scripts=@anthropic-ai/claude-code @anthropic-ai/claude-code@2.1.358
      - id: agent
        uses: OWNER/shotclock@v0.1.0
        with:
          job: .github/shotclock/deploy/job.toml
          # People watch and decide on this server, which needs --public-url.
          args: --report-to=${{ vars.SHOTCLOCK_SERVER }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          SHOTCLOCK_TOKEN: ${{ secrets.SHOTCLOCK_REPORTER_TOKEN }}
          DEPLOY_TOKEN: ${{ secrets.DEPLOY_TOKEN }}
          CHAT_WEBHOOK: ${{ secrets.CHAT_WEBHOOK }}
      - if: always() && steps.agent.outputs.dir != ''
        uses: actions/upload-artifact@v5
        with:
          name: shotclock
          path: |
            ${{ steps.agent.outputs.dir }}
            ${{ steps.agent.outputs.page }}
