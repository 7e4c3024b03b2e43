"""Run a command of `wget` or `curl` once, and give later runs the files that it made."""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile

from .. import settings

NAMES = ("wget", "curl")


def run_once(command: "list[str]") -> int:
    key = hashlib.sha256(json.dumps([os.getcwd(), *command]).encode()).hexdigest()
    folder, paths = os.path.join(settings.downloads, key), _possible_outputs(command[1:])
    if os.path.isdir(folder):
        for number in os.listdir(folder):
            os.makedirs(os.path.dirname(paths[int(number)]), exist_ok=True)
            shutil.copyfile(os.path.join(folder, number), paths[int(number)])
        return 0
    before = list(map(_time_of_change, paths))
    status = subprocess.call(command)
    made = [n for n, path in enumerate(paths) if _time_of_change(path) not in (None, before[n])]
    if status == 0 and made:
        unfinished = tempfile.mkdtemp(dir=settings.downloads)
        for index in made:
            shutil.copyfile(paths[index], os.path.join(unfinished, str(index)))
        os.rename(unfinished, folder)
    return status


def _possible_outputs(arguments: "list[str]") -> "list[str]":
    """Any argument may name the file, or the folder for a file that is named after its URL."""
    words = [word.rpartition("=")[2] for word in arguments if "://" not in word]
    names = [word.rpartition("/")[2] for word in arguments if "://" in word]
    in_folders = [os.path.join(folder, name) for folder in ["", *words] for name in names]
    return sorted({os.path.abspath(path) for path in [*words, *in_folders]})


def _time_of_change(path: str) -> "int | None":
    is_file = os.path.isfile(path) and not path.startswith("/dev/")
    return os.stat(path).st_ctime_ns if is_file else None
