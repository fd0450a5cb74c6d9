"""Whether processes that are not our own children have ended."""

import time
from contextlib import suppress

import psutil


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def survivors(processes, seconds=5):
    """Kills those that outlast the wait, and gives their commands.

    `psutil.wait_procs` can fail on a process that ends just then.
    """
    deadline = time.monotonic() + seconds
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.1)
    commands = []
    for process in filter(is_alive, processes):
        with suppress(psutil.NoSuchProcess):
            commands.append(process.cmdline())
            process.kill()
    return commands
