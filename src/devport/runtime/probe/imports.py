"""Act when the user's program has imported a module, and never import it first."""

import importlib.util
import sys

from .type_names import Any, Callable, ModuleSpec


def after_import(name: str, action: "Callable[[Any], object]") -> None:
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


class _Watcher:
    def __init__(self, name: str, action: "Callable[[Any], object]") -> None:
        self.name = name
        self.action = action
        self.searching = False

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if name != self.name or self.searching:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec and spec.loader:
            self.follow(spec.loader)
        return spec

    def follow(self, loader: "Any") -> None:
        execute = loader.exec_module

        def execute_then_act(module: "Any") -> None:
            execute(module)
            if module.__name__ == self.name:
                self.action(module)

        loader.exec_module = execute_then_act
