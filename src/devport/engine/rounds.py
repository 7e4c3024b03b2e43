"""One pass over the files: from the cache where it can answer, and on all cores where that pays."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from devport.context import Context
from devport.engine import workers
from devport.engine.cache.results import ResultCache
from devport.engine.checker import check_file
from devport.engine.dispatch import rules_for_file
from devport.engine.interpreter import room_for_trees
from devport.engine.results import Action, Result
from devport.engine.targets import Target, Targets
from devport.errors import FileError
from devport.evidence import NO_EVIDENCE, Evidence
from devport.files.discovery import is_code
from devport.findings import Problem
from devport.index.inputs import Derived, Fact
from devport.index.project import Project

T = TypeVar("T")

# Below this much code, starting workers costs more than it saves.
PARALLEL_BYTES = 800_000
# Up to this much, the trees are made before the workers start, and all rounds share them.
SHARED_BYTES = 3_000_000
BYTES_PER_TREE = 2000  # what even an empty one is worth
WORKER_DIED = "a worker process died while checking it, perhaps for want of memory"

Progress = Callable[[int, int], None]
Facts = dict[str, dict[Derived, Fact]]  # by the root of the project


class Round:
    """It summarises the files, and then checks those that are active."""

    def __init__(
        self,
        targets: Targets,
        active: list[Target],
        contents: dict[str, bytes],
        action: Action,
        evidence: Evidence = NO_EVIDENCE,
        facts: Facts | None = None,
    ) -> None:
        """`facts` are those known of these contents. It adds to them."""
        roots = dict.fromkeys(target.root for target in active)
        self.projects = {root: targets.project(root, contents) for root in roots}
        self._facts = {} if facts is None else facts
        for root, project in self.projects.items():
            project.cached_fact = self._facts.setdefault(root, {}).get
        self._active = active
        self._action = action
        self._evidence = evidence
        is_first = not targets.cache.summaries
        # What writes to files takes only the summaries from the cache, and no result.
        is_plain = action is Action.LINT and evidence == NO_EVIDENCE
        self._keeps_results = targets.uses_cache and is_plain
        self._uses_cache = self._keeps_results or (targets.uses_cache and is_first)

    def results(self, progress: Progress) -> dict[str, Result]:
        with room_for_trees():
            projects = self.projects.items() if self._uses_cache else ()
            caches = {root: ResultCache(project) for root, project in projects}
            self._summarise()
            for cache in caches.values():
                cache.drop_stale_results()
            results = self._cached(caches) if self._keeps_results else {}
            waiting = [t for t in self._active if t.path not in results and self._needs_check(t)]
            size = sum(len(self.projects[root].peek(path)) for path, root, _ in waiting)
            if self._action is Action.FIX and size > PARALLEL_BYTES:
                import_module("devport.fixing.apply")  # or the workers of each round would
            with closing(_mapped(self._check, waiting, size)) as checked:
                for (path, root, settings), result in checked:
                    results[path] = result = result or _died(path)
                    if self._keeps_results:
                        caches[root].put(path, settings, result)
                        results[path] = result._replace(inputs=frozenset(), facts=())
                    else:
                        self._facts[root].update(result.facts)
                    progress(len(results), len(self._active))
            for cache in caches.values():
                cache.save()
        return results

    def _summarise(self) -> None:
        """The rest of a project only if a rule is going to look at one of the active files."""
        for root, project in self.projects.items():
            own = [target for target in self._active if target.root == root]
            _summarise(project, [target.path for target in own if is_code(target.path)])
            if _lacking(project, project.code_files) and any(map(self._concerns_a_rule, own)):
                _summarise(project, project.code_files)

    def _needs_check(self, target: Target) -> bool:
        if self._action is not Action.CONVERT:
            return True
        project = self.projects[target.root]
        return is_code(target.path) and not project.summarised(target.path).parses

    def _concerns_a_rule(self, target: Target) -> bool:
        try:
            return bool(
                rules_for_file(Context(target.path, self.projects[target.root], target.settings))
            )
        except FileError:
            return False

    def _check(self, target: Target) -> Result:
        project = self.projects[target.root]
        project.cache.make_room(min(workers.cores(), 8))
        project.inputs = set()
        result = check_file(target.path, project, target.settings, self._action, self._evidence)
        facts, project.new_facts = tuple(project.new_facts.items()), {}
        if self._action in (Action.LINT, Action.SURVEY) and not self._keeps_results:
            return result
        inputs = project.inputs if self._keeps_results else project.underlying(project.inputs)
        return result._replace(inputs=frozenset(inputs), facts=facts)

    def _cached(self, caches: dict[str, ResultCache]) -> dict[str, Result]:
        found = ((path, caches[root].get(path, settings)) for path, root, settings in self._active)
        return {path: result for path, result in found if result}


def _died(path: str) -> Result:
    return Result([], [], problem=Problem(Path(path), WORKER_DIED), is_fluke=True)


def _summarise(project: Project, paths: list[str]) -> None:
    lacking = _lacking(project, paths)
    size = sum(len(project.peek(path)) for path in lacking)
    if size + BYTES_PER_TREE * len(lacking) <= SHARED_BYTES:
        project.summarise_with_trees(lacking)
        return
    with closing(_mapped(project.summary_without_tree, lacking, size)) as summaries:
        for path, summary in summaries:
            project.cache.summaries[project.summary_key(path)] = summary or project.guessed(path)


def _lacking(project: Project, paths: list[str]) -> list[str]:
    return [path for path in paths if project.summary_key(path) not in project.cache.summaries]


def _mapped(
    job: Callable[[Any], T], items: Sequence[Any], size: int
) -> Generator[tuple[Any, T | None], None, None]:
    """Each item with its result, in any order. `size` is that of their code, in bytes."""
    if len(items) > 1 and size > PARALLEL_BYTES and workers.can_help():
        with closing(workers.in_parallel(partial(_at, job, items), range(len(items)))) as results:
            yield from ((items[index], result) for index, result in results)
    else:
        yield from ((item, job(item)) for item in items)


def _at(job: Callable[[Any], T], items: Sequence[Any], index: int) -> T:
    return job(items[index])
