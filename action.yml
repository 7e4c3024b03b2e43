name: devport
description: Report PyTorch code that would fail without a GPU, as annotations.
inputs:
  args:
    description: Paths and options for `devport lint`, separated by spaces or line breaks.
    default: .
runs:
  using: composite
  steps:
    - name: Install devport
      id: install
      shell: bash
      run: |
        if [ "$RUNNER_OS" = Windows ]; then python=python bin=Scripts; else python=python3 bin=bin; fi
        "$python" -m venv "$RUNNER_TEMP/devport"
        echo "devport=$RUNNER_TEMP/devport/$bin/devport" >> "$GITHUB_OUTPUT"
        "$RUNNER_TEMP/devport/$bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Run devport lint
      shell: bash
      env:
        DEVPORT: ${{ steps.install.outputs.devport }}
        DEVPORT_ARGS: ${{ inputs.args }}
        MSYS_NO_PATHCONV: "1"  # Git's bash would turn `--exclude /data` into a path of its own
        PYTHONIOENCODING: utf-8
      run: |
        set -o noglob
        IFS=$' \t\r\n'
        "$DEVPORT" lint --output-format github $DEVPORT_ARGS
