name: shotclock
description: Run a coding agent unattended, on time and with one named outcome
branding:
  icon: clock
  color: orange

inputs:
  job:
    description: The job file. With no job and no args, the action only installs shotclock.
  args:
    description: More arguments for `shotclock run`, one on each line

outputs:
  outcome:
    description: succeeded, timed_out and so on. Empty if the run has parked.
    value: ${{ steps.run.outputs.outcome }}
  reason:
    description: Why the run did not succeed
    value: ${{ steps.run.outputs.reason }}
  report:
    description: The path of the report, if it passed every check
    value: ${{ steps.run.outputs.report }}
  changed_files:
    description: How many files the run changed
    value: ${{ steps.run.outputs.changed_files }}
  applied:
    description: true if the run's change was applied to the workspace, else false
    value: ${{ steps.run.outputs.applied }}
  branch:
    description: The branch that has the run's commit, if one does
    value: ${{ steps.run.outputs.branch }}
  pull_request:
    description: The URL of the pull request, if one was opened
    value: ${{ steps.run.outputs.pull_request }}
  dir:
    description: The run's folder, which is safe to upload
    value: ${{ steps.run.outputs.dir }}
  page:
    description: The run's page, as one HTML file
    value: ${{ steps.run.outputs.page }}

runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install.sh"'
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
    - id: run
      if: inputs.job != '' || inputs.args != ''
      shell: bash
      # With exec, so that cancelling the workflow cancels the run.
      run: exec "$GITHUB_ACTION_PATH/action/run.sh"
      env:
        INPUT_JOB: ${{ inputs.job }}
        INPUT_ARGS: ${{ inputs.args }}
