import operator
import os
import signal
import subprocess
import sys

import psutil
import pytest

from hss_assets.workers import WorkerCrashed, map_in_processes, warm_worker
from hss_assets_tests.support.processes import is_alive
from hss_assets_tests.support.waiting import until

CRASH = f"__import__('os').kill(__import__('os').getpid(), {int(signal.SIGSEGV)})"


def test_a_crash_or_an_error_costs_only_its_own_item(capfd):
    items = ["1 + 1", CRASH, "1 / 0", "print('noise') or 'x' * 10**6", "2 + 2"]
    outcomes = {outcome.item: outcome for outcome in map_in_processes(eval, items, 2)}
    assert [outcomes[item].value for item in items] == [2, None, None, "x" * 10**6, 4]
    assert isinstance(outcomes["1 / 0"].error, ZeroDivisionError)
    with pytest.raises(WorkerCrashed, match="SIGSEGV") as crash:
        outcomes[CRASH].result()
    assert not crash.value.was_killed
    assert capfd.readouterr() == ("", "noise\n")


def test_a_busy_worker_dies_with_its_parent():
    task = "print(__import__('os').getpid(), flush=True) or sum(range(10**12))"
    script = f"from hss_assets.workers import map_in_processes as m; list(m(eval, [{task!r}], 1))"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stderr.readline()))
        parent.kill()
    until(lambda: not is_alive(worker), "the worker to end")


def test_a_warm_worker_is_used_once_and_never_left_behind():
    before = set(psutil.Process().children())
    with warm_worker(os.getpid):
        [spare] = set(psutil.Process().children()) - before
        assert [outcome.result() for outcome in map_in_processes(operator.call, [os.getpid], 1)] == [
            spare.pid
        ]
    with warm_worker(os.abort):
        assert [outcome.result() for outcome in map_in_processes(abs, [-1], 1)] == [1]
    with warm_worker(os.getpid):
        pass
    assert set(psutil.Process().children()) == before
