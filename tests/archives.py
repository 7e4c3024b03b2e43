"""Archives of programs: `=== name options` starts one, and `--- path` a file after `main.py`."""

import re
from pathlib import Path
from typing import NamedTuple

FIXTURES = Path(__file__).parent / "fixtures"


class Program(NamedTuple):
    name: str
    options: list
    files: dict


def read(archive):
    return list(_programs(archive))


def _programs(archive):
    text = (FIXTURES / archive).read_text()
    for heading, body in re.findall(r"(?ms)^=== ([^\n]*)\n(.*?)(?=^=== |\Z)", text):
        (name, *options), parts = heading.split(), re.split(r"(?m)^--- (.*)\n", body)
        yield Program(name, options, dict(zip(["main.py", *parts[1::2]], parts[::2], strict=True)))


def write(archive, programs):
    with (FIXTURES / archive).open("w") as file:
        for name, options, files in programs:
            print("===", name, *options, file=file)
            for path, text in files.items():
                file.write(text if path == "main.py" else f"--- {path}\n{text}")


def lay_out(project, files):
    for name, text in files.items():
        project.write(name, text.encode())
    return project.files()
