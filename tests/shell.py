import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
GIT = "git -c user.name=Test -c user.email=test@example.invalid"


def shell(command, cwd=None, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | variables
    return subprocess.run(
        ["bash", "-ec", command], cwd=cwd, env=environment, capture_output=True, text=True
    )
