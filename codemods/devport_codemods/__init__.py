"""What devport knows of PyTorch. Nothing here reads or writes a file."""

from importlib import import_module
from pkgutil import walk_packages

from devport.rule import Rule
from devport_codemods import rules


def load_rules() -> list[type[Rule]]:
    found = walk_packages(rules.__path__, f"{rules.__name__}.")
    modules = [import_module(each.name) for each in found]
    members = {
        value for module in modules for value in vars(module).values() if type(value) is type
    }
    return [each for each in members if issubclass(each, Rule) and "code" in vars(each)]
