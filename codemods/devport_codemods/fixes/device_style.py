"""How a file comes by its device. Fixes are marked with these, and the plan chooses one."""

from enum import Enum, auto
from typing import NamedTuple


class DeviceStyle(Enum):
    OWN = auto()
    FUNCTION = auto()
    TO_GPU = auto()
    LIGHT = auto()  # without importing torch at the top


class Variable(NamedTuple):
    name: str
