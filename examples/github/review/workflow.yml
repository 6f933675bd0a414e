name: Review

# GitHub gives this event no secrets and a read-only token if the pull request is from a fork.
# For your own branches it has both: no step may run the pull request's code outside the sandbox.
on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: review-${{ github.event.number }}
  cancel-in-progress: true

jobs:
  review:
    # A run for a fork or for Dependabot would have no key.
    if: github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      # The job and its hook come from the base branch. Without `ref`, they would be the pull request's.
      - uses: actions/checkout@v5
        with:
          path: base
          ref: ${{ github.event.pull_request.base.sha }}
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          path: change
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - run: npm install --global --allow-scripts=@anthropic-ai/claude-code @anthropic-ai/claude-code@2.1.358
      - id: agent
        uses: OWNER/shotclock@v0.1.0
        with:
          job: base/.github/shotclock/review/job.toml
          args: |
            -C
            change
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ github.token }}
          BASE_SHA: ${{ github.event.pull_request.base.sha }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
      - if: always() && steps.agent.outputs.dir != ''
        uses: actions/upload-artifact@v5
        with:
          name: shotclock
          path: |
            ${{ steps.agent.outputs.dir }}
            ${{ steps.agent.outputs.page }}
