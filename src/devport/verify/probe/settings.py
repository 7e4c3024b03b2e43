"""What the tool tells the probe, through the environment."""

import json
import os

VARIABLE = "DEVPORT_PROBE"

PLAIN = "plain"
KEEP_GOING = "keep-going"
GPU = "gpu"

_given = json.loads(os.environ.get(VARIABLE, "{}"))

mode: str = _given.get("mode", PLAIN)
journal: str = _given.get("journal", "")
traces: str = _given.get("traces", "")
checkout: str = _given.get("checkout", "")
copy: str = _given.get("copy", "")
steps: int = _given.get("steps", 0)
