name: Review

# This event takes the workflow and the job from the base branch, so a pull request can change neither.
# It also has your secrets: no step may run the pull request's code outside the sandbox.
on: pull_request_target

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: review-${{ github.event.number }}
  cancel-in-progress: true

jobs:
  review:
    # Not for forks, or anyone could spend your key.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          path: base
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          path: change
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - run: npm install --global @anthropic-ai/claude-code@2.1.358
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
