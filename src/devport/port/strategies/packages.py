"""Installing what a run lacks."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from devport.environment.manifests.strings import lines_of
from devport.errors import InstallError
from devport.files.manifests import BY_NAME
from devport.files.paths import relative
from devport.index.project import Project
from devport.installer.builder import Builder
from devport.installer.library_edits import ported
from devport.installer.report import not_guessed
from devport.installer.request import Choice, Request
from devport.port.draft import Draft
from devport.port.loop import Retry, State, Strategy
from devport.port.obstacles import missing_module
from devport.port.plan.command import Command
from devport.port.plan.plan import CommandChange
from devport.verify.faults import errors_behind
from devport.verify.recognition import broken_rule, lookup, matches, name_in
from devport.verify.run import library_of
from devport_codemods.data import installation as facts
from devport_codemods.data.import_names import ON_PYPI
from devport_codemods.data.known_errors import ErrorKind
from devport_codemods.install.imports import Certainty, folders_with, imports_of, packaging_of
from devport_codemods.install.needs import provider_of
from devport_codemods.install.substitutes import needs_cuda

from .base import evidence_of, if_further
from .versions import VersionSearch, is_about_versions, is_alike

MOST_FOLDERS = 2


class Packages:
    def __init__(
        self, builder: Builder, project_of: Callable[[Draft], Project], search: VersionSearch
    ) -> None:
        self._search = search
        self.builder = builder
        self._project_of = project_of

    def request_for(self, draft: Draft) -> Request:
        """With the imports of all the files that the command is known to load."""
        request = draft.plan.packages or Request()
        return request.with_imports(draft.scope, imports_of(self._project_of(draft), draft.scope))

    def for_the_first_run(self, draft: Draft, extras: Mapping[str, Choice]) -> Draft:
        """With an earlier port's environment, the user's packages, or the command's program."""
        builder, program = self.builder, draft.plan.command.words[0]
        earlier = builder.earlier_request()
        is_absent = not (os.path.dirname(program) or shutil.which(program))
        if not (earlier or extras or is_absent):
            return draft
        request = self.request_for(replace(draft, plan=replace(draft.plan, packages=earlier)))
        request = replace(request, choices={**request.choices, **extras})
        if is_absent:
            root, declared = builder.project.root, builder.wanted(request).declared.needs
            lines = (x for n in BY_NAME for x in lines_of(builder.project, os.path.join(root, n)))
            if any("=" in line and line.partition("=")[0].strip() == program for line in lines):
                own = builder.project.code_files
                request = request.with_imports(own, {}) if not request.files else request
                request = replace(request, builds=request.builds | {root})
            elif provider_of(program, declared):
                request = request.with_imports((), {program: Certainty.SURE})
            elif not (earlier or extras):
                return draft
        return replace(draft, plan=replace(draft.plan, packages=request))

    def own_folder(self, state: State, retry: Retry) -> State | None:
        """It installs nothing, so it also serves under `--no-install`."""
        plan, project = state.draft.plan, self.builder.project
        module, folders = missing_module(state.run), []
        if module:
            folders = folders_with(project, module)
        elif module := name_in(ErrorKind.SHADOWED, evidence_of(state.run).errors):
            inner = (f for f in folders_with(project, module) if module in Path(f).parts[-2:])
            folders = [folder for folder in inner if folder != project.root]
        present = plan.command.folders.get("PYTHONPATH", ())
        for folder in [folder for folder in folders if folder not in present][:MOST_FOLDERS]:
            change = CommandChange(f"{relative(folder)} on PYTHONPATH", f"it holds `{module}`")
            edit = partial(Command.with_folders, variable="PYTHONPATH", folders=[folder])
            other = plan.changed(edit, change)
            if new := if_further(state, other, retry):
                return new
        return None

    def missing_packages(self, state: State, retry: Retry) -> State | None:
        plan, errors = state.draft.plan, evidence_of(state.run).errors
        module = missing_module(state.run) or _module_of_program(state.run.not_found)
        if not (module or lookup(ErrorKind.ASKS_FOR_PACKAGE, errors)):
            return None
        request = self.request_for(state.draft)
        declared = self.builder.wanted(request).declared.needs
        if module and not needs_cuda(module):
            is_installed = self.builder.base([module]).provider_of(module) and plan.packages
            if not (provider_of(module, declared) or is_installed):
                return None
            request = request.with_imports((), {module: Certainty.SURE})
        elif not module:
            named = {canonicalize_name(r.name) for r in matches(ErrorKind.NAMES_PACKAGE, errors)}
            for name in sorted(named & {*facts.CHECKED, *declared} - {*facts.TORCH_FAMILY}):
                if name not in self._installed(state) and not needs_cuda(name):
                    request = request.with_choice(name, Choice("", "a library asks for it"))
            request = self._with_own_metadata(request, named)
            if request == self.request_for(state.draft):
                return None
        else:
            return None
        return self._if_new(state, request, retry)

    def known_conflicts(self, state: State, retry: Retry) -> State | None:
        request = unchanged = None
        for conflict in matches(ErrorKind.CONFLICT, evidence_of(state.run).errors):
            request = request or (unchanged := self.request_for(state.draft))
            wanted = Requirement(conflict.name)
            choice = Choice(str(wanted.specifier), conflict.advice, conflict.replaces)
            request = request.with_choice(wanted.name, choice)
        return self._if_new(state, request, retry) if request and request != unchanged else None

    def versions_of_libraries(self, state: State, retry: Retry) -> State | None:
        return self._versions_of_its_day(
            state, retry, {"numpy", *facts.TORCH_FAMILY}, self._search.of_libraries
        )

    def version_of_numpy(self, state: State, retry: Retry) -> State | None:
        return self._versions_of_its_day(state, retry, {*facts.TORCH_FAMILY}, self._search.of_numpy)

    def edit_in_a_library(self, state: State, retry: Retry) -> State | None:
        """The last resort. Only a copy that devport has installed is ever edited."""
        request, errors = state.draft.plan.packages, errors_behind(state.run)
        line = errors[0].site.library if errors else None
        if not (request and line and (broken_rule(errors[0]) or is_about_versions(errors[0]))):
            return None
        modules, home = self.builder.build(request).modules, self.builder.environment.site_packages
        is_torch = modules.get(library_of(line)) in facts.TORCH_FAMILY
        if is_torch or not line.path.resolve().is_relative_to(home) or not ported(line.path):
            return None
        name = line.path.resolve().relative_to(home).as_posix()
        return self._if_new(state, replace(request, edited=request.edited | {name}), retry)

    def _versions_of_its_day(
        self, state: State, retry: Retry, fixed: set[str], search: Strategy
    ) -> State | None:
        """The user's Python has every package, but the project may need other versions of them."""
        errors = errors_behind(state.run)
        if state.draft.plan.packages:
            return search(state, retry)
        if not (errors and is_about_versions(errors[0])):
            return None
        request = self.request_for(state.draft)
        homes = [*errors[0].providers[:1], library_of(errors[0].site.library)]
        needed = self.builder.wanted(request).needs.keys() - fixed
        if not any(provider_of(home, needed) in needed for home in homes if home):
            return None
        plan = replace(state.draft.plan, packages=request)
        try:
            new = retry(plan)
            return new if new.run.steps or not is_alike(state.run, new.run) else search(new, retry)
        except InstallError:
            return None

    def advice(self, draft: Draft, may_install: bool, module: str) -> str:
        """For a module that is still missing. It names all that are, so that one round will do."""
        request = self.request_for(draft).with_imports((), {module: Certainty.SURE})
        try:
            wanted = self.builder.wanted(request)
        except InstallError:
            return f"Install the package that has `{module}`."
        if module in wanted.unknown:
            return not_guessed([module, *wanted.unknown])
        if folders := folders_with(self.builder.project, module):
            return f"`{module}` is in {relative(folders[0])}: run from there, or set PYTHONPATH."
        if draft.plan.packages:
            return f"No release that was tried has `{module}`. Name one with `--with`."
        present = self.builder.base().installed
        needs = [n for n in wanted.needs.values() if not (n.is_optional or n.name in present)]
        names = ", ".join(
            f"`{n.name}`" + (f" ({n.origin} asks for {n.versions})" if n.versions else "")
            for n in needs
        )
        install = f"Install {names or f'`{module}`'}"
        if not may_install:
            return f"{install}, or leave out `--no-install`."
        if draft.plan.command.is_python:
            return f"{install}. It was still missing after devport had tried that."
        return f"{install} for the Python that the script names, or let it start plain `python`."

    def _installed(self, state: State) -> set[str]:
        if request := state.draft.plan.packages:
            return set(self.builder.build(request).versions)
        return set(self.builder.base().installed)

    def _with_own_metadata(self, request: Request, names: Iterable[str]) -> Request:
        """As for `importlib.metadata.version` of the project itself."""
        folders = (
            f for n in names for f in folders_with(self.builder.project, n.replace("-", "_"))
        )
        return replace(request, builds=request.builds.union(filter(packaging_of, folders)))

    def _if_new(self, state: State, request: Request, retry: Retry) -> State | None:
        plan = state.draft.plan
        if request == plan.packages:
            return None
        return if_further(state, replace(plan, packages=request), retry)


def _module_of_program(program: str | None) -> str:
    return program if program in ON_PYPI else ""
