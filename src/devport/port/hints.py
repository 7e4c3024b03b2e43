"""What the plan and the project add to the advice on an obstacle."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from devport.verify.run import Run

from .obstacles import Obstacle
from .plan.plan import Plan

WHOLE_PYTHON = re.compile(r"(?<![^\s=])/[\w./-]+/python[\d.]*(?=\s)")


def with_hints(
    obstacle: Obstacle, plan: Plan, run: Run, releases: Mapping[str, Sequence[str]]
) -> Obstacle:
    """`releases` has those that were tried, by the error that they were to get past."""
    hints = [obstacle.advice]
    if tried := releases.get(obstacle.error):
        if not obstacle.has_way_out:
            hints = ["It seems to need another version of a library, which `--with` can name."]
        hints.append(f"It did not help to try {', '.join(tried)}.")
    if plan.fakes and obstacle.kind == "other" and not run.steps:
        hints.append(f"It may need its real data in place of {' and '.join(plan.fakes)}.")
    for script in (w for w in plan.command.words[:3] if w.endswith(".sh") and os.path.isfile(w)):
        text = os.fsdecode(Path(script).read_bytes())
        absent = (path for path in WHOLE_PYTHON.findall(text) if not os.path.exists(path))
        hints += [
            f"{script} names {path}, which is not here. Put `python` there." for path in absent
        ][:1]
        if "\r\n" in text:
            hints.append(f"{script} has CRLF line ends, which a shell misreads. Save it with LF.")
    is_missing = obstacle.kind in ("missing-file", "missing-package")
    if is_missing and (folder := next(_empty_submodules(), None)):
        hints.append(f"The submodule {folder} is empty: run `git submodule update --init`.")
    return obstacle._replace(advice=" ".join(hints))


def _empty_submodules() -> Iterator[str]:
    with suppress(OSError, ValueError):
        listed = Path(".gitmodules").read_text(encoding="utf-8")
        for folder in re.findall(r"(?m)^\s*path\s*=\s*(.*\S)", listed):
            yield from () if any(Path(folder).glob("*")) else [folder]
