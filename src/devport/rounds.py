"""One pass over the files: from the cache where it can answer, and on all cores where that pays."""

from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path

from devport import workers
from devport.cache.memory import Grounds, Memory
from devport.checker import check_file
from devport.evidence import NO_EVIDENCE, Evidence
from devport.findings import Problem
from devport.index.project import MAX_PARSED_BYTES, Project
from devport.interpreter import room_for_trees
from devport.results import Action, Result
from devport.targets import Target, Targets

# Below this much code, starting workers costs more than it saves.
PARALLEL_BYTES = 800_000
WORKER_DIED = "a worker process died while checking it, perhaps for want of memory"

Progress = Callable[[int, int], None]
Checked = tuple[Result, Grounds | None]


class Round:
    def __init__(
        self,
        targets: Targets,
        active: list[Target],
        contents: dict[str, bytes],
        action: Action,
        evidence: Evidence = NO_EVIDENCE,
    ) -> None:
        roots = dict.fromkeys(target.root for target in active)
        self._projects = {r: Project(r, targets.files_of(r, contents), contents) for r in roots}
        self._active = active
        self._action = action
        self._evidence = evidence
        self._uses_cache = targets.uses_cache
        # What writes to files takes only the index from the cache, and no result.
        self._keeps_results = self._uses_cache and action is Action.LINT and evidence == NO_EVIDENCE

    def results(self, progress: Progress) -> dict[str, Result]:
        with room_for_trees():
            projects = self._projects.items() if self._uses_cache else ()
            memories = {root: Memory(project) for root, project in projects}
            results = self._recalled(memories) if self._keeps_results else {}
            waiting = [n for n, target in enumerate(self._active) if target.path not in results]
            with closing(self._checked(waiting)) as checked:
                for index, outcome in checked:
                    path, root, settings = self._active[index]
                    died = Result([], [], problem=Problem(Path(path), WORKER_DIED))
                    results[path], grounds = outcome or (died, None)
                    if grounds:
                        memories[root].note(path, settings, results[path], grounds)
                    progress(len(results), len(self._active))
            for memory in memories.values() if self._keeps_results else ():
                memory.save()
        return results

    def __call__(self, index: int) -> Checked:
        path, root, settings = self._active[index]
        project = self._projects[root]
        project.inputs = set()
        for each in self._projects.values():
            each.forget_trees(MAX_PARSED_BYTES - len(each.text(path)) if each is project else 0)
        result = check_file(path, project, settings, self._action, self._evidence)
        is_kept = self._keeps_results and not result.is_fluke
        return result, Grounds.taken_from(project) if is_kept else None

    def _recalled(self, memories: dict[str, Memory]) -> dict[str, Result]:
        found = (
            (path, memories[root].recall(path, settings)) for path, root, settings in self._active
        )
        return {path: result for path, result in found if result}

    def _checked(self, indices: list[int]) -> Generator[tuple[int, Checked | None], None, None]:
        targets = (self._active[index] for index in indices)
        size = sum(len(self._projects[root].peek(path)) for path, root, _ in targets)
        if len(indices) > 1 and size > PARALLEL_BYTES and workers.can_help():
            yield from workers.in_parallel(self, indices)
        else:
            yield from ((index, self(index)) for index in indices)
