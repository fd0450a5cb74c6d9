"""Running a vendor's converter: without a shell, into the log, within a time, and never past our own end."""

import errno
import hashlib
import logging
import os
import re
import selectors
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, cast

from hss_assets.bim.plant.settings import PLACEHOLDER, ConverterSettings
from hss_assets.errors import InputError, OutageError, SettingsError
from hss_assets.redaction import redact
from hss_assets.settings import Settings
from hss_assets.storage.full_disk import MAKE_ROOM
from hss_assets.storage.hashes import file_sha256

log = logging.getLogger(__name__)

# Arguments such as these are the real program, behind an interpreter. Other files may be logs that it writes.
_PROGRAM_SUFFIXES = (".py", ".jar", ".js", ".mjs", ".sh", ".exe", ".dll", ".ps1")
_TAIL_LINES = 20
_LONGEST_LINE = 2000
# Leads the converter's process group, and ends it when our end of the pipe closes, even after `kill -9`.
_WATCHDOG = "import os, sys; sys.stdin.read(); os.killpg(0, 9)"


@dataclass(frozen=True)
class Converter:
    setting: str
    """Its key in `[converters]`."""
    template: tuple[str, ...]
    timeout_seconds: float
    home: Path
    """Its working folder, where relative paths start."""

    @property
    def name(self) -> str:
        return f"{Path(self.template[0]).name} (converters.{self.setting})"

    @property
    def program(self) -> Path | None:
        written = os.path.expanduser(self.template[0])
        found = shutil.which(str(self.home / written) if os.sep in written else written)
        return Path(found) if found else None

    @property
    def fingerprint(self) -> str:
        """Changes with the template, and with the content of the program or of a script that it is given."""
        scripts = [self.home / item for item in self.template[1:] if item.lower().endswith(_PROGRAM_SUFFIXES)]
        hashes = [_file_hash(file) for file in (self.program, *scripts) if file and os.path.isfile(file)]
        return hashlib.sha256(ascii((self.template, hashes)).encode()).hexdigest()

    def uses(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in argument for argument in self.template)

    def run(self, inputs: Sequence[Path], folder: Path, prj: Path | None, output: Path) -> str:
        """Returns the end of what it printed, in words for a message: its result may yet prove useless."""
        if not (program := self.program):
            raise SettingsError(
                f"converters.{self.setting} names {self.template[0]}, which is missing or not executable."
            )
        command = [str(program)]
        for argument in self.template[1:]:
            for file in inputs if "{inputs}" in argument else inputs[:1]:
                command.append(_fill(argument, inputs=file, folder=folder, prj=prj, output=output))
        log.info("Running %s", shlex.join(command))
        tail: deque[str] = deque(maxlen=_TAIL_LINES)
        status = self._supervise(command, tail)
        ending = "Its output ends:\n" + "\n".join(tail) if tail else "It printed nothing."
        if status == 0:
            return ending
        if status is None:
            limit = f"converters.timeout_seconds, {self.timeout_seconds:g} s"
            raise InputError(f"{self.name} timed out, and was stopped after {limit}. {ending}")
        if -status in (signal.SIGKILL, signal.SIGTERM):
            raise OutageError(f"{self.name} was killed, perhaps for lack of memory. {ending}")
        if any(os.strerror(errno.ENOSPC) in line for line in tail):
            raise OutageError(f"{self.name} failed because the disk is full. {MAKE_ROOM} {ending}")
        how = f"failed with exit status {status}" if status > 0 else f"crashed ({signal.strsignal(-status)})"
        raise InputError(f"{self.name} {how}. {ending}")

    def _supervise(self, command: list[str], tail: deque[str]) -> int | None:
        """The exit status, or None after the timeout. Nothing that the command started is left running."""
        watching = [sys.executable, "-I", "-S", "-c", _WATCHDOG]
        with subprocess.Popen(watching, stdin=subprocess.PIPE, process_group=0) as watchdog:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=self.home,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    process_group=watchdog.pid,
                )
            except OSError as cause:
                raise SettingsError(f"{self.name} cannot be started: {cause.strerror}.") from cause
            with process:
                try:
                    for lines in filter(None, _output(process, time.monotonic() + self.timeout_seconds)):
                        # Each record is a write to Dagster's database, which must not slow the converter.
                        log.info("%s: %s", self.setting, "\n".join(lines))
                        tail.extend(lines)
                    return process.poll()
                finally:
                    os.killpg(watchdog.pid, signal.SIGKILL)


@dataclass(frozen=True)
class Converters:
    """Their settings are read when one is asked for, so a mistake in them stops only BINZ groups."""

    settings: Settings

    @property
    def binz(self) -> Converter | None:
        return self._converter("binz")

    @property
    def mdb2(self) -> Converter | None:
        return self._converter("mdb2")

    def recipe(self) -> dict[str, Any]:
        """The timeout counts, so that raising it tries a group again."""
        return {
            converter.setting: {"fingerprint": converter.fingerprint, "timeout": converter.timeout_seconds}
            for converter in filter(None, (self.binz, self.mdb2))
        }

    def _converter(self, setting: str) -> Converter | None:
        section = self.settings.section(ConverterSettings)
        template = getattr(section, setting)
        return Converter(setting, template, section.timeout_seconds, self.settings.data) if template else None


def _fill(argument: str, **values: Path | None) -> str:
    # In one pass, so that a file whose name looks like a placeholder stays as it is.
    return PLACEHOLDER.sub(lambda match: os.path.abspath(values[match[1]] or ""), argument)


def _output(process: "subprocess.Popen[bytes]", deadline: float) -> Iterator[list[str]]:
    """Batches of lines as they come, until the process has ended or the deadline has passed."""
    pipe, pending = cast(IO[bytes], process.stdout).fileno(), b""
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        ended = False
        while not ended and time.monotonic() < deadline:
            # One more read after the end takes all that a pipe holds; a child may keep it open for ever.
            ended = process.poll() is not None
            if selector.select(0 if ended else 0.05):
                if not (chunk := os.read(pipe, 1 << 20)):
                    selector.unregister(pipe)
                *lines, pending = (pending + chunk).split(b"\n")
                pending = pending[-4 * _LONGEST_LINE :]
                yield list(filter(None, map(_as_shown, lines)))
    yield list(filter(None, [_as_shown(pending)]))


def _as_shown(line: bytes) -> str:
    """What a terminal would be left showing: a progress bar's last state, without colours."""
    text = line.decode(errors="replace").rstrip().rpartition("\r")[2]
    return redact(re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\x00", "", text))[-_LONGEST_LINE:]


def _file_hash(path: Path) -> str:
    state = path.stat()
    return _hash_of_version(path, state.st_size, state.st_mtime_ns, state.st_ctime_ns)


@lru_cache(maxsize=16)
def _hash_of_version(path: Path, *version: int) -> str:
    return file_sha256(path) if os.access(path, os.R_OK) else ascii(version)
