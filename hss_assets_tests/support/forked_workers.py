"""Workers as copies of a process that has their libraries loaded. Imports are most of a small model's time.

They are still processes of their own, which can crash. Commands, and the tests of `workers`, start real ones.
"""

import multiprocessing
import os
import sys

from hss_assets import workers

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["pytest", __name__, "hss_assets_tests.support.loaded_libraries"])


class ForkedWorker:
    """What `workers` needs of a `Popen`."""

    def __init__(self):
        (tasks, to_worker), (from_worker, replies) = _context.Pipe(False), _context.Pipe(False)
        self._process = _context.Process(target=_serve, args=(tasks, replies, dict(os.environ)))
        self._process.start()
        self.stdin = os.fdopen(os.dup(to_worker.fileno()), "wb")
        self.stdout = os.fdopen(os.dup(from_worker.fileno()), "rb")
        for end in (tasks, to_worker, from_worker, replies):
            end.close()
        self.pid, self.returncode = self._process.pid, None

    def kill(self):
        self._process.kill()

    def wait(self):
        self._process.join()
        self.returncode = self._process.exitcode
        return self.returncode


def _serve(tasks, replies, environment):
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(tasks.fileno(), 0)
    os.dup2(replies.fileno(), 1)
    sys.stdout = sys.stderr
    workers._serve(os.getppid())
