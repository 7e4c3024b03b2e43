"""CUDA carried out on the CPU, for `--keep-going` and `--gpu`. Imported only after torch is.

Every request for CUDA goes to one `machine`, which either lists it or simulates it. The simulated
Mac of `mps` is a third such machine.
"""

import sys
from typing import Any

torch: Any = sys.modules["torch"]  # the user's, of any version, so its types are not known here
CPU = torch.device("cpu")
