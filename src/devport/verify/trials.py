"""Trials: runs of a command in a sandbox, each from the same files and with the same input."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from devport.runtime.comparison.records import Recording
from devport.runtime.isolation import outputs, shims
from devport.runtime.isolation.choice import best_sandbox
from devport.runtime.isolation.sandbox import Invocation, Substitutes, remove_tree
from devport.runtime.isolation.watchdog import watched
from devport.runtime.probe import settings
from devport.runtime.processes import Family

from . import source
from .background import Background
from .launch import Job, probe_variables, resolved, start, wait
from .limits import Watch
from .notes import Notes, read_notes
from .observations import with_observations
from .run import Run, read_events, read_run
from .snapshots import source_path
from .stdin import RepeatedInput
from .traces import Trace

# The user's temporary folder on macOS is too long for the socket of a loader's worker.
SCRATCH_PARENT = "/tmp" if sys.platform == "darwin" else None
FULL_BYTES = 1 << 20


class Link(NamedTuple):
    target: str


# By path: what a run finds there in place of the user's file. None is for no file.
Contents = Mapping[str, bytes | Link | None]


class Recorded(NamedTuple):
    """This is a run with the values that it computed, and its devices if it had two GPUs."""

    run: Run
    values: Recording
    devices: Trace


@contextmanager
def trials_in(project: Path) -> Iterator["Trials"]:
    scratch = Path(tempfile.mkdtemp(prefix="devport-", dir=SCRATCH_PARENT)).resolve()
    with watched(scratch):
        try:
            yield Trials(scratch, project)
        finally:
            remove_tree(scratch)


class Trials:
    def __init__(self, scratch: Path, project: Path) -> None:
        self.sandbox = best_sandbox(scratch, project)
        self._scratch = scratch
        self._input = RepeatedInput(scratch / "stdin")
        self._downloads = self.sandbox.shared / "downloads"
        self._downloads.mkdir()

    def run(self, job: Job, contents: Contents) -> Run:
        return self._run(job, contents, {})

    def record(self, job: Job, contents: Contents) -> Recorded:
        values, traces = self._new_folder(), self._new_folder()
        has_two_gpus = job.mode == settings.GPU and not job.one_gpu
        folders = {"values": str(values), "traces": str(traces) if has_two_gpus else ""}
        run = self._run(job, contents, folders)
        is_whole, real_path = run.status == 0, self.sandbox.real_path
        recording = Recording(values, is_whole, real_path)
        return Recorded(run, recording, Trace(traces, is_whole, real_path))

    def _run(self, job: Job, contents: Contents, recording: Mapping[str, str]) -> Run:
        journal = self._new_folder() / "journal"
        source.read_from({p: data for p, data in contents.items() if isinstance(data, bytes)})
        invocation = self._invocation(job, contents, journal, recording)
        began = time.monotonic()
        with ExitStack() as stack:
            process = start(
                invocation, job.output, stack, stack.enter_context(self._input.opened())
            )
            family = Family(str(self._scratch), process)
            real_path = cache(partial(source_path, self.sandbox, contents))

            def notes() -> Notes:
                return read_notes(read_events(journal), real_path, invocation.environment)

            watch = Watch(job.limits, family, journal, notes)
            try:
                goes_on = Background(family, journal).is_at_work
                status = wait(process, family, job, journal, goes_on, watch.must_stop)
                events = read_events(journal)
                run = read_run(events, journal, status, real_path)
                replaced = () if self.sandbox.keeps_paths else contents
                run = with_observations(run, events, family, real_path, replaced)
            finally:
                unfinished = family.kill()
        outputs.save_downloads(self.sandbox, unfinished, job.fakes_data)
        is_news = self.sandbox.make_writable(str(e.get("path")) for e in events["foreign folder"])
        if is_news and not recording and (run.status or run.errors or run.caught):
            return self._run(job, contents, recording)
        return replace(
            run,
            seconds=time.monotonic() - began,
            filled_disk=shutil.disk_usage(self._scratch).free < FULL_BYTES,
            stop=watch.stop,
            peak_memory=watch.peak_memory,
            stopped_at_launcher=(is_at_launcher := bool(events["stopped at launcher"])),
            has_written=is_at_launcher and any(self.sandbox.written()),
            notes=notes(),
        )

    def _invocation(
        self, job: Job, contents: Contents, journal: Path, recording: Mapping[str, str]
    ) -> Invocation:
        sandbox, site = self.sandbox, self._scratch / "site"
        variables = {**os.environ, **job.variables}
        asked = Invocation(resolved(job.command, variables), variables, job.directory)
        inside = sandbox.prepare(asked, self._staged(contents))
        told = {
            "site": str(site),
            "project": str(sandbox.project),
            "tree": "" if sandbox.keeps_paths else str(sandbox.tree),
            "is_enforced": sandbox.is_enforced,
            "downloads": str(self._downloads),
            "fakes": str(sandbox.shared / "fakes") if job.fakes_data else "",
            "compiles": job.environment,
            "stops_at_launcher": job.stops_at_launcher,
        }
        environment = {
            **inside.environment,
            **probe_variables(job, self._scratch, journal, inside.environment, **told, **recording),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        environment |= {"PYTHONHASHSEED": "0"} if recording else {}
        inside = inside._replace(environment=environment)
        inside = shims.added_to(inside, site, is_copy=not sandbox.keeps_paths)
        return inside._replace(command=[*sandbox.launcher(), *inside.command])

    def _staged(self, contents: Contents) -> Substitutes:
        folder = self._scratch / "staged"
        remove_tree(folder)
        folder.mkdir()
        staged: dict[str, Path | None] = dict.fromkeys(contents)
        for number, (path, content) in enumerate(contents.items()):
            file = folder / str(number)
            if isinstance(content, Link):
                file.symlink_to(content.target)
            elif content is not None:
                file.write_bytes(content)
                file.chmod(os.stat(path).st_mode if os.path.exists(path) else 0o755)
            staged[path] = None if content is None else file
        return staged

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.sandbox.shared))
