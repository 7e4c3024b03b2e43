name: devport
description: Report PyTorch code that would fail without a GPU, as annotations.
inputs:
  args:
    description: Paths and options for `devport lint`, separated by spaces.
    default: .
runs:
  using: composite
  steps:
    - name: Install devport
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/devport"
        "$RUNNER_TEMP/devport/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Run devport lint
      shell: bash
      env:
        DEVPORT_ARGS: ${{ inputs.args }}
      run: |
        read -r -a args <<< "$DEVPORT_ARGS"
        "$RUNNER_TEMP/devport/bin/devport" lint --output-format github "${args[@]}"
