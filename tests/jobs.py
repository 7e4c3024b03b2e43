"""Jobs that misbehave. A spawned worker sees no patch, so they have to be importable."""

import os
import time


def dying_at(fatal, job, index):
    if index == fatal:
        os._exit(9)
    return job(index)


def slowly(job, index):
    os.write(1, b"%d\n" % os.getpid())
    time.sleep(0.5)
    return job(index)
