"""Put code of the probe around a function or a method of the user's libraries."""

import functools

from .type_names import Callable


def wrap(owner: object, name: str, replacement: "Callable[..., object]") -> None:
    """`replacement` gets the original, and then the call's arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: object, **kwargs: object) -> object:
        return replacement(original, *args, **kwargs)

    setattr(owner, name, wrapper)


def before(owner: object, name: str, observe: "Callable[..., object]") -> None:
    """`observe` gets the call's arguments, and has one frame between it and the caller."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: object, **kwargs: object) -> object:
        observe(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, wrapper)


def after_init(kind: "type[object]", observe: "Callable[..., object]") -> None:
    """`observe` gets each new object of this class, and the arguments that it was made with."""
    original = kind.__init__

    @functools.wraps(original)
    def wrapper(*args: object, **kwargs: object) -> None:
        original(*args, **kwargs)
        observe(*args, **kwargs)

    kind.__init__ = wrapper  # type: ignore[method-assign]
