"""From imports and manifests to the packages that are wanted. It needs no network."""

import os
from dataclasses import dataclass, field, replace

from devport.environment.interpreter import Installed, Interpreter
from devport.environment.platforms import Platform
from devport.environment.resolution import Need
from devport.index.project import Project
from devport_codemods.data import installation as facts
from devport_codemods.install.declared import Declared, declared_by
from devport_codemods.install.extensions import builds_an_extension
from devport_codemods.install.imports import Certainty, folders_with, packaging_of
from devport_codemods.install.needs import provider_of

from .request import Request


@dataclass
class Wanted:
    declared: Declared
    needs: dict[str, Need] = field(default_factory=dict)
    borrowed: dict[str, Installed] = field(default_factory=dict)
    """What the user has installed, and devport would not know where to get."""
    folders: list[str] = field(default_factory=list)
    """Those of the project's own packages, for Python's path."""
    unknown: list[str] = field(default_factory=list)
    """The sure imports that nothing is known to provide."""
    with_extensions: list[str] = field(default_factory=list)
    """The folders to be built whose `setup.py` has a CUDA extension."""

    def add(self, name: str, is_optional: bool) -> None:
        need = self.needs.get(name) or self.declared.needs.get(name) or self.declared.pins.get(name)
        was_optional = name not in self.needs or self.needs[name].is_optional
        self.needs[name] = replace(need or Need(name), is_optional=is_optional and was_optional)


def wanted_for(request: Request, project: Project, base: Interpreter, platform: Platform) -> Wanted:
    declared = declared_by(project, request.files, platform)
    # A build is a copy, which no edit reaches. So its source goes before it on the path.
    own = [*declared.local, *sorted(filter(None, map(packaging_of, request.builds)))]
    wanted = Wanted(declared, folders=list(map(source_folder, own)))
    on_demand = facts.LARGE | facts.BUILT_AGAINST_TORCH | {*facts.TORCH_FAMILY}
    for name in sorted((declared.listed | (facts.UNSEEN & declared.needs.keys())) - on_demand):
        wanted.add(name, is_optional=True)
    named = {*declared.needs, *request.choices}
    for module, certainty in sorted(request.imports.items()):
        provider, is_sure = provider_of(module, named), certainty is Certainty.SURE
        folders = folders_with(project, module)
        if folders and (packaging_of(folders[0]) or not provider):
            wanted.folders += folders[:1] if packaging_of(folders[0]) and is_sure else []
            wanted.needs.pop(provider or "", None)
        elif provider:
            is_cheap = provider not in on_demand or provider == "torch"
            if is_sure or (certainty is Certainty.LIKELY and is_cheap):
                wanted.add(provider, is_optional=not is_sure)
        elif installed := base.provider_of(module):
            wanted.borrowed[installed.name] = installed
        elif is_sure:
            wanted.unknown.append(module)
    for name, choice in request.choices.items():
        wanted.add(name, is_optional=False)
        wanted.needs.pop(choice.replaces, None)
        if choice.location or choice.extras or (choice.versions and wanted.needs[name].location):
            wanted.needs[name] = Need(
                name, extras=frozenset(choice.extras), location=choice.location
            )
    if not wanted.needs.keys().isdisjoint(facts.TORCH_FAMILY):
        wanted.add("numpy", is_optional=False)  # torch works without it, but not `.numpy()`
    if "torchvision" in wanted.needs and "pillow-simd" not in wanted.needs:
        wanted.add("pillow", is_optional=False)  # other code uses it too, so it keeps its date
    built = filter(None, map(packaging_of, sorted(request.builds)))
    wanted.with_extensions = [folder for folder in built if builds_an_extension(project, folder)]
    wanted.folders = list(dict.fromkeys(wanted.folders))
    return wanted


def source_folder(package: str) -> str:
    source = os.path.join(package, "src")
    is_layout = os.path.isdir(source) and not os.path.exists(os.path.join(source, "__init__.py"))
    is_flat = os.path.isdir(os.path.join(package, os.path.basename(package).replace("-", "_")))
    return source if is_layout and not is_flat else package
