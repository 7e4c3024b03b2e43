"""Run the user's command with the probe in each of its Python processes."""

import json
import math
import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import click

from .copies import Copy
from .echo import Echo
from .probe import progress, settings
from .probe.hiding import NO_GPUS, VISIBLE
from .processes import POLL_SECONDS, Family
from .run import Run, read_events, read_run

PROBE = Path(__file__).with_name("probe")
SITECUSTOMIZE = "from devport_probe.startup import start\n\nstart(__file__)\n"
ANSWER_SECONDS = 2
WAIT_SECONDS = 0.2
ENOUGH = b'"event": "enough"'


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    mode: str
    timeout: float | None
    steps: int = 0
    """The optimizer steps after which to stop it, if any."""
    is_repeated: bool = False
    keeps_stdout_free: bool = False
    values: Path | None = None
    """The folder in which to record what it computes."""
    one_gpu: bool = False


def launch(job: Job, scratch: Path, copy: Copy | None = None) -> Run:
    """Run `job`, with the probe's files under `scratch`. In a `copy`, it leaves a trace too."""
    journal = scratch / "journal"
    journal.write_bytes(b"")
    told: dict[str, object] = {"mode": job.mode, "journal": str(journal), "steps": job.steps}
    told |= {"values": str(job.values or ""), "one_gpu": job.one_gpu}
    if copy:
        told |= {"checkout": str(copy.checkout), "copy": str(copy.root)}
    if copy and job.mode == settings.GPU and not job.one_gpu:
        told["traces"] = str(copy.traces)
    environment = _environment(job, scratch) | {settings.VARIABLE: json.dumps(told)}
    if copy:
        environment |= {"PWD": str(copy.directory), "PYTHONHASHSEED": "0"}
    command = [copy.argument(word) for word in job.command] if copy else job.command
    directory = copy.directory if copy else None
    with ExitStack() as stack:
        echo = stack.enter_context(closing(Echo(scratch / "stderr"))) if job.is_repeated else None
        stderr = echo.file if echo else None
        try:
            process = subprocess.Popen(
                command,
                env=environment,
                cwd=directory,
                stdout=stderr if job.keeps_stdout_free else None,
                stderr=stderr,
            )
        except OSError as error:
            raise click.UsageError(f"cannot run {job.command[0]!r}: {error.strerror}") from error
        family = Family(process, environment[settings.VARIABLE])
        stack.callback(family.end)
        status = _wait(process, job, journal, echo)
        if status is None and ENOUGH not in journal.read_bytes():
            _ask_for_progress(family, journal)
        # Read before the end: what breaks while its processes are being stopped is no finding.
        return read_run(journal, status, copy.relocate if copy else Path)


def _wait(
    process: subprocess.Popen[bytes], job: Job, journal: Path, echo: Echo | None
) -> int | None:
    """Its status, or None if it has run for long enough."""
    deadline = time.monotonic() + (job.timeout or math.inf)
    while (left := deadline - time.monotonic()) > 0:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(min(left, WAIT_SECONDS))
        if echo:
            echo.catch_up()
        if job.steps and ENOUGH in journal.read_bytes():
            break
    return None


def _environment(job: Job, scratch: Path) -> dict[str, str]:
    site, temporary = scratch / "site", scratch / "tmp"
    shutil.copytree(PROBE, site / "devport_probe", dirs_exist_ok=True)
    (site / "sitecustomize.py").write_text(SITECUSTOMIZE, encoding="utf-8")
    temporary.mkdir(exist_ok=True)
    search_path = filter(None, [str(site), os.environ.get("PYTHONPATH")])
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(search_path)}
    if job.is_repeated:  # Python misses an edit that keeps the size and the second of a file
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
    else:
        environment["TMPDIR"] = str(temporary)
    if job.mode != settings.GPU:
        environment[VISIBLE] = NO_GPUS
    if job.mode not in (settings.PLAIN, settings.ANY_MAC):
        environment |= settings.NO_COMPILER
    return environment


def _ask_for_progress(family: Family, journal: Path) -> None:
    if not progress.QUESTION:
        return
    with_torch = {event["pid"] for event in read_events(journal)["torch"]}
    with_probe = with_torch or {event["pid"] for event in read_events(journal)["start"]}
    awaited = with_probe & {process.pid for process in family.living()}
    family.send(progress.QUESTION)
    deadline = time.monotonic() + ANSWER_SECONDS
    while awaited and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        awaited -= {event["pid"] for event in read_events(journal)["progress"]}
