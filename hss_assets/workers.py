"""Work in child processes that may crash without harm, and that never outlive their parent.

`multiprocessing` will not do: one crash breaks its whole pool, its children import the parent's
main module (all of Dagster) again, and they keep running after the parent's `kill -9`.
"""

import operator
import os
import pickle
import selectors
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, Generic, TypeVar, cast

from hss_assets.errors import HssError

T = TypeVar("T")
R = TypeVar("R")


class WorkerCrashed(HssError):
    """The process died while it worked on one item."""

    def __init__(self, returncode: int) -> None:
        super().__init__(returncode)
        self.returncode = returncode

    @property
    def was_killed(self) -> bool:
        """Ended from outside, as when memory runs out, and not by a fault of its own."""
        return -self.returncode in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)

    def __str__(self) -> str:
        if self.returncode < 0:
            return f"its process ended on {signal.Signals(-self.returncode).name}"
        return f"its process exited with status {self.returncode}"


@dataclass(frozen=True)
class Outcome(Generic[T, R]):
    item: T
    value: R | None = None
    error: Exception | None = None

    def result(self) -> R:
        """What the function returned; raises what it raised, or `WorkerCrashed`."""
        if self.error is not None:
            raise self.error
        return cast(R, self.value)


def map_in_processes(function: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[Outcome[T, R]]:
    """Apply a module-level function to each item, yielding outcomes as they finish.

    Items are drawn one at a time as workers come free. Closing the iterator kills the workers.
    What the function prints goes to standard error.
    """
    pending = iter(items)
    started: list[_Worker] = []
    busy = selectors.DefaultSelector()

    def assign(worker: _Worker | None) -> None:
        for item in pending:
            if worker is None:
                worker = _take_spare() or _Worker()
                started.append(worker)
            worker.send(function, item)
            busy.register(worker.replies, selectors.EVENT_READ, (worker, item))
            return

    try:
        for _ in range(max(1, workers)):
            assign(None)
        while busy.get_map():
            for key, _ in busy.select():
                worker, item = key.data
                busy.unregister(key.fileobj)
                value, error = worker.receive()
                assign(worker if worker.process.returncode is None else None)
                yield Outcome(item, value, error)
    finally:
        busy.close()
        for worker in started:
            worker.stop()


_spares: list["_Worker"] = []


@contextmanager
def warm_worker(prepare: Callable[[], object] = os.getpid, *, copy: bool = True) -> Iterator[None]:
    """Start a worker now for the next `map_in_processes`, so that its imports overlap the caller's.

    Where that is safe, a `copy` of this process has all that the caller has imported so far.
    """
    spare = _Worker(fork=copy and sys.platform == "linux" and threading.active_count() == 1)
    spare.send(operator.call, prepare)
    _spares.append(spare)
    try:
        yield
    finally:
        while _spares:
            _spares.pop().stop()


def _take_spare() -> "_Worker | None":
    if _spares and _spares[-1].receive()[1] is None:
        return _spares.pop()
    while _spares:
        _spares.pop().stop()
    return None


class _Fork:
    """A copy of this process that serves as a worker, with what `_Worker` needs of a `Popen`."""

    def __init__(self) -> None:
        (tasks_in, tasks_out), (replies_in, replies_out), parent = os.pipe(), os.pipe(), os.getpid()
        sys.stdout.flush()
        self.returncode: int | None = None
        self.pid = os.fork()
        if not self.pid:
            try:
                os.dup2(tasks_in, 0)
                os.dup2(replies_out, 1)
                _serve(parent)
            finally:
                os._exit(1)
        os.close(tasks_in)
        os.close(replies_out)
        self.stdin, self.stdout = os.fdopen(tasks_out, "wb"), os.fdopen(replies_in, "rb")

    def kill(self) -> None:
        if self.returncode is None:
            os.kill(self.pid, signal.SIGKILL)

    def wait(self) -> int:
        if self.returncode is None:
            self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.returncode


def _spawn() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )


class _Worker:
    def __init__(self, fork: bool = False) -> None:
        self.process = _Fork() if fork else _spawn()
        self.tasks = cast(IO[bytes], self.process.stdin)
        self.replies = cast(IO[bytes], self.process.stdout)

    def send(self, function: Callable[[Any], Any], item: Any) -> None:
        # A worker that is already dead is reported by `receive`.
        with suppress(BrokenPipeError):
            pickle.dump((function, item), self.tasks, pickle.HIGHEST_PROTOCOL)
            self.tasks.flush()

    def receive(self) -> tuple[Any, Exception | None]:
        try:
            return pickle.load(self.replies)
        except (EOFError, pickle.UnpicklingError):
            return None, WorkerCrashed(self.process.wait())

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.replies.close()
        with suppress(BrokenPipeError):
            self.tasks.close()


def die_with_parent(parent: int) -> None:
    """Make this process end when `parent` does, however that ends."""
    if sys.platform == "linux":
        import ctypes

        # The kernel's own signal also reaches a process whose native code holds the interpreter lock.
        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
        return

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _serve(parent: int) -> None:
    die_with_parent(parent)
    # Ctrl-C reaches the whole process group; the parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    tasks = os.fdopen(0, "rb")
    while tasks.peek(1):
        function, item = pickle.load(tasks)
        try:
            reply = pickle.dumps((function(item), None), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            reply = pickle.dumps((None, _portable(error)))
        sys.stdout.flush()
        replies.write(reply)
        replies.flush()


def _portable(error: Exception) -> Exception:
    """The error in a form that survives pickling, with the traceback of an unexpected one."""
    trace = traceback.format_exc()
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(error, HssError):
        copy.add_note(trace)
    return copy


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
