"""What devport knows of PyTorch. Nothing here reads or writes a file."""

from importlib import import_module
from pkgutil import iter_modules

from devport.rule import Rule


def load_rules(*folders: str) -> list[type[Rule]]:
    """The rules in these folders of `rules`, by code."""
    packages = [import_module(f"{__name__}.rules.{folder}") for folder in folders]
    modules = [
        import_module(f"{package.__name__}.{module.name}")
        for package in packages
        for module in iter_modules(package.__path__)
    ]
    classes = (
        value
        for module in modules
        for value in vars(module).values()
        if type(value) is type and value.__module__ == module.__name__
    )
    rules = (class_ for class_ in classes if issubclass(class_, Rule) and "code" in vars(class_))
    return sorted(rules, key=lambda rule: rule.code)
