"""Bad input gives our own error: never another exception, a hang or a flood of memory.

FUZZ_SECONDS is the CPU time for each parser, and FUZZ_SEED chooses the damage. IfcOpenShell is left out: some
damage crashes it, so hss runs it in a process of its own and reports the crash as the file's fault.
"""

import itertools
import os
import random
import resource
import signal
import time
import traceback
from contextlib import contextmanager

import psutil
import pytest

from hss_assets.errors import InputError
from hss_assets_tests.faults.mutations import mutate
from hss_assets_tests.faults.parsers import PARSERS

SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))
SEED = os.environ.get("FUZZ_SEED", "0")
# The short run has a last case too, so that a faster machine does not try cases that no one has seen.
SHORT_SECONDS, SHORT_CASES = 0.8, 300
FEWEST_CASES = 30


class Hang(BaseException):
    """Not an Exception, which a parser might catch."""


@contextmanager
def limits(cpu_seconds):
    """CPU time, which a busy machine does not stretch, and 4 GB more memory."""

    def give_up(*_):
        raise Hang(f"over {cpu_seconds} s")

    handler, memory = signal.signal(signal.SIGPROF, give_up), resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + (4 << 30), memory[1]))
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, memory)
        signal.signal(signal.SIGPROF, handler)


def fuzz(samples, cases, seconds, cpu_seconds=10):
    """Returns how many inputs were tried and refused, and one failure for each line that raised."""
    for file, read in samples:
        read(file)
    tried, refused, failures, deadline = 0, 0, {}, time.process_time() + seconds
    for case in cases:
        if tried >= FEWEST_CASES and time.process_time() > deadline:
            break
        tried += 1
        file, read = samples[case % len(samples)]
        good = file.read_bytes()
        bad = mutate(good, random.Random(f"{SEED} {case}"))
        file.write_bytes(bad)
        try:
            with limits(cpu_seconds):
                read(file)
        except InputError:
            refused += 1
        except (KeyboardInterrupt, pytest.fail.Exception):
            raise
        except BaseException as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if f"{os.sep}hss_assets{os.sep}" in frame.filename] or frames
            place = f"{type(error).__name__} at {ours[-1].filename}:{ours[-1].lineno}"
            if place not in failures:
                kept = file.with_name(f"case-{case}-{file.name}")
                kept.write_bytes(bad)
                failures[place] = f"{place}: {str(error)[:200]!a}\n  from {kept}"
        file.write_bytes(good)
    return tried, refused, list(failures.values())


@pytest.mark.timeout(600 + 10 * SECONDS)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PARSERS)
def test_damaged_input_is_read_or_refused(site, name):
    cases = itertools.count() if SECONDS else range(SHORT_CASES)
    tried, refused, failures = fuzz(list(PARSERS[name](site)), cases, SECONDS or SHORT_SECONDS)
    print(f"{name}: {tried} inputs, {refused} refused")
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    assert refused


def test_a_traceback_and_a_hang_are_both_found(site):
    def careless(file):
        if int(file.read_bytes()) != 12:
            sum(1 for _ in itertools.count())

    _, _, failures = fuzz([(site.write("number", "12"), careless)], range(30), 1, cpu_seconds=0.02)
    assert {failure.split()[0] for failure in failures} == {"ValueError", "Hang"}
