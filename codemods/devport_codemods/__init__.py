"""What devport knows of PyTorch. Nothing here reads or writes a file."""

from importlib import import_module
from pkgutil import iter_modules

from devport.rule import Rule
from devport_codemods import rules


def load_rules() -> list[type[Rule]]:
    modules = [import_module(f"{rules.__name__}.{m.name}") for m in iter_modules(rules.__path__)]
    members = {
        value for module in modules for value in vars(module).values() if type(value) is type
    }
    return [each for each in members if issubclass(each, Rule) and "code" in vars(each)]
