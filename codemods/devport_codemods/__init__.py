"""What devport knows of PyTorch. Nothing here reads or writes a file."""

from importlib import import_module
from pkgutil import iter_modules

from devport.rule import Rule


def load_rules(family: str) -> list[type[Rule]]:
    package = import_module(f"{__name__}.rules.{family}")
    found = iter_modules(package.__path__, f"{package.__name__}.")
    modules = [import_module(each.name) for each in found]
    members = (
        value
        for module in modules
        for value in vars(module).values()
        if type(value) is type and value.__module__ == module.__name__
    )
    return [each for each in members if issubclass(each, Rule) and "code" in vars(each)]
