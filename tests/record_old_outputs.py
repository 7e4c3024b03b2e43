"""Run the programs of an archive under an old Python, and store what each prints as `then.txt`.

    python tests/record_old_outputs.py age/torch-1.1.txt OLD_ENVIRONMENT/bin/python

docs/architecture.md says what each archive's environment holds.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import archives


def printed(program, python):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in program.files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        run = subprocess.run([python, "main.py"], cwd=folder, capture_output=True, text=True)
    if run.returncode:
        sys.exit(f"{program.name} fails there:\n{run.stderr}")
    return run.stdout


if __name__ == "__main__":
    archive, python = sys.argv[1:]
    programs = archives.read(archive)
    for each in programs:
        each.files["then.txt"] = printed(each, python)
    archives.write(archive, programs)
