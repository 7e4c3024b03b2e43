"""Names for annotations in quotes. Importing `typing` would slow the start of every process."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable as Callable
    from collections.abc import Iterable as Iterable
    from collections.abc import Iterator as Iterator
    from importlib.machinery import ModuleSpec as ModuleSpec
    from types import CodeType as CodeType
    from types import FrameType as FrameType
    from types import TracebackType as TracebackType
    from typing import Any as Any
else:
    Any = Callable = CodeType = FrameType = Iterable = Iterator = ModuleSpec = TracebackType = None
