import signal

import psutil
import pytest

# The shell that starts the daemon ends at once, so the daemon has neither our group nor a parent.
STUBBORN = """
import os, subprocess, tempfile, time
tempfile.mkstemp()
subprocess.run("sleep 600 >/dev/null 2>&1 & echo $!", shell=True, start_new_session=True)
print(os.getpid(), flush=True)
time.sleep(600)
"""


def is_alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_behind(folder, number):
    process = folder.start("python", "-c", STUBBORN)
    pids = [int(process.stdout.readline()) for _ in range(2)]
    assert all(map(is_alive, pids))
    process.send_signal(number)
    assert f"interrupted by {number.name}" in process.communicate()[1]
    assert process.returncode == 128 + number
    assert not any(map(is_alive, pids))
    assert list(folder.temporary.iterdir()) == []


def test_a_timeout_says_how_far_it_came_and_leaves_nothing_behind(folder):
    folder.write("train.py", f"import signal; signal.signal(15, signal.SIG_IGN){STUBBORN}")
    outcome = folder.verify("--timeout", "2", "python", "train.py")
    assert outcome.status == 0
    assert "stopped after 2 s at train.py:6" in outcome.stderr
    assert [is_alive(int(pid)) for pid in outcome.stdout.split()] == [False, False]
    assert list(folder.temporary.iterdir()) == []
