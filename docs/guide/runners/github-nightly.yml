# Copy to .github/workflows/. It needs a self-hosted Linux runner with a GPU, Python 3.11 or later
# and make. Do not add a pull_request trigger in a public repository: a family is code, and would
# run on your machine.
name: mkbench nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      baseline:
        description: What to do with the baseline
        type: choice
        options: [keep, accept, accept-slower]
        default: keep

permissions:
  contents: read

concurrency:
  group: mkbench-nightly

jobs:
  nightly:
    runs-on: [self-hosted, linux]
    timeout-minutes: 150 # an hour's wait for the GPU, an hour's budget, and the set-up
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # The checkout is cleaned before every run, so what must last is kept outside it.
      - name: Install
        run: make install VENV="$HOME/mkbench/venv"

      - name: Measure and judge
        env:
          BASELINE: ${{ inputs.baseline || 'keep' }}
        run: |
          options=(--dir "$HOME/mkbench/nightly")
          [[ $BASELINE == keep ]] || options+=("--$BASELINE")
          status=0
          rm -f "$HOME/mkbench/nightly/latest"
          "$HOME/mkbench/venv/bin/mkbench" nightly "${options[@]}" || status=$?
          cp -rL "$HOME/mkbench/nightly/latest" "$RUNNER_TEMP/night"
          cat "$RUNNER_TEMP/night/summary.md" >> "$GITHUB_STEP_SUMMARY"
          exit "$status"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: night
          path: ${{ runner.temp }}/night
