"""The machines that carry out a device's work on the CPU. Imported only after torch is.

Every request for a device goes to one `machine`, which either lists it or simulates it.
"""

import sys
from typing import Any

torch: Any = sys.modules["torch"]  # the user's, of any version, so its types are not known here
CPU = torch.device("cpu")
MPS = torch.device("mps", 0)
