"""Loaded into each process of the soak test's `hss up`, to halt it in the midst of its work.

A thread samples the process's stacks while a trap is set for its role. When one springs, it is renamed to
the process's id and place, and the process stops itself. The test then kills it, or breaks something and
lets it go on. See `traps.py`.
"""

import ctypes
import gc
import json
import os
import random
import re
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

_ROLES = {"--multiprocessing-fork": "run", "serve": "server", "dagster-daemon": "daemon", "grpc": "code"}
_PLUMBING = ("storage/", "workers.py", "progress.py", "settings.py")


@cache
def _module(filename):
    return re.split(r"/hss_assets/|/site-packages/", filename)[-1], "/hss_assets/" in filename


def _stack(frame):
    """Innermost first. Nothing while a module is being imported: that is start-up, not work."""
    found = []
    while frame:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return []
        found.append((*_module(frame.f_code.co_filename), frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return found


def _awaiting():
    """The stacks of coroutines that wait for an SFTP server. They are on no thread's."""
    asyncio = sys.modules.get("asyncio") if "asyncssh" in sys.modules else None
    with suppress(AttributeError, RuntimeError):
        for task in list(asyncio.tasks._all_tasks):
            found, coroutine = [], task.get_coro()
            while frame := getattr(coroutine, "cr_frame", None):
                found.append((*_module(frame.f_code.co_filename), frame.f_lineno, frame.f_code.co_name))
                coroutine = coroutine.cr_await
            yield found[::-1]


def _stacks():
    # In Python 3.11, a collection during the walk can let another thread free the frame at hand.
    was_collecting = gc.isenabled()
    gc.disable()
    stacks = [_stack(frame) for frame in sys._current_frames().values()] + list(_awaiting())
    if was_collecting:
        gc.enable()
    return stacks


def _place(stack, within):
    """`within` is a list of patterns of `module:function`. The stack must have a frame for each."""
    for pattern in within:
        if not (matching := [each for each in stack if pattern.match(f"{each[0]}:{each[3]}")]):
            return None
    ours = [each for each in stack if each[1]] or matching
    caller = next((each for each in ours if not each[0].startswith(_PLUMBING)), ours[0])
    return " ".join(dict.fromkeys(f"{module}:{line}" for module, _, line, _ in (caller, ours[0])))


def _sample(traps, drawn, libc):
    """One trap at most: when the process goes on after a stop, the sample is out of date."""
    for stack in _stacks():
        for file, (within, chance, spent) in traps.items():
            place = _place(stack, within)
            # One draw for each place, so that a quick step is as likely as a slow one.
            if place and place not in spent and (file, place) not in drawn:
                drawn.add((file, place))
                sprung = f"{file}@{os.getpid()}@{place.replace('/', '|')}"
                if random.random() < chance and libc.rename(bytes(file), sprung.encode()) == 0:
                    libc.kill(os.getpid(), signal.SIGSTOP)
                    return


def _watch(folder, role):
    # Calls through PyDLL keep the interpreter's lock, so no Python runs between the sample and the stop.
    libc, drawn = ctypes.PyDLL(None), set()
    while True:
        traps = {}
        for file in folder.glob(f"{role}/*.json"):
            with suppress(OSError, ValueError):
                trap = json.loads(file.read_bytes())
                traps[file] = list(map(re.compile, trap["within"])), trap["chance"], set(trap["spent"])
        for _ in range(50):
            time.sleep(0.002)
            if not traps:
                time.sleep(0.1)
                break
            _sample(traps, drawn, libc)


for _mark, _role in _ROLES.items():
    if _mark in map(os.path.basename, sys.orig_argv[1:]):
        threading.Thread(target=_watch, args=(Path(os.environ["SOAK_TRAPS"]), _role), daemon=True).start()
