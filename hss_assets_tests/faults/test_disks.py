import errno
import subprocess
import sys

import psutil
import pytest

from hss_assets_tests.faults.disks import SmallDisk, small_disk

WRITER = """
import pathlib, sys

for _ in sys.stdin:
    try:
        pathlib.Path(sys.argv[1]).write_bytes(bytes(100_000))
        print(0, flush=True)
    except OSError as error:
        print(error.errno, flush=True)
"""


@pytest.mark.parametrize("may_mount", [True, False])
def test_a_write_fails_while_the_disk_is_full_and_only_then(tmp_path, may_mount):
    command = [sys.executable, "-c", WRITER, tmp_path / "disk" / "file"]
    with (
        small_disk(tmp_path / "disk", may_mount) as disk,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer,
    ):

        def write():
            print(file=writer.stdin, flush=True)
            return int(writer.stdout.readline())

        def family():
            return [psutil.Process(writer.pid)]

        disk.fill(65536, family)
        assert write() == (errno.ENOSPC if isinstance(disk, SmallDisk) else errno.EFBIG)
        disk.empty(family)
        assert write() == 0
