"""What the tool tells the probe, through the environment."""

import json
import os

VARIABLE = "DEVPORT_PROBE"

PLAIN = "plain"
KEEP_GOING = "keep-going"
GPU = "gpu"
MPS = "mps"
ANY_MAC = "any-mac"  # the probe makes it PLAIN or MPS, once it has seen the user's torch

# Compiled code would run out of a simulation's sight.
NO_COMPILER = {"TORCHDYNAMO_DISABLE": "1", "TORCH_COMPILE_DISABLE": "1"}

_given = json.loads(os.environ.get(VARIABLE, "{}"))

mode: str = _given.get("mode", PLAIN)
journal: str = _given.get("journal", "")
traces: str = _given.get("traces", "")
values: str = _given.get("values", "")  # the folder in which to record them
one_gpu: bool = _given.get("one_gpu", False)
checkout: str = _given.get("checkout", "")
copy: str = _given.get("copy", "")
steps: int = _given.get("steps", 0)
