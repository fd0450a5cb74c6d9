"""A disk that the soak test may fill."""

import os
import resource
import shutil
import subprocess
from contextlib import contextmanager, suppress

import psutil


class SmallDisk:
    kind = "a tmpfs"

    def __init__(self, folder):
        self._ballast = folder / "ballast"

    def fill(self, spare_bytes, _family):
        with self._ballast.open("wb") as file:
            # Others write and delete meanwhile.
            while (free := shutil.disk_usage(self._ballast).free) > spare_bytes:
                with suppress(OSError):
                    os.posix_fallocate(
                        file.fileno(), file.seek(0, os.SEEK_END), (free - spare_bytes + 1) // 2
                    )

    def empty(self, _family):
        self._ballast.unlink()


class SizeLimit:
    """The stand-in: writes past a size fail with EFBIG, where a full disk gives ENOSPC."""

    kind = "a limit on the size of files, in place of a tmpfs"

    def fill(self, spare_bytes, family):
        done = set()
        # One that is started meanwhile inherits its parent's limit of before.
        while processes := set(family()) - done:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.rlimit(resource.RLIMIT_FSIZE, (spare_bytes, resource.RLIM_INFINITY))
            done |= processes

    def empty(self, family):
        self.fill(resource.RLIM_INFINITY, family)


@contextmanager
def small_disk(folder, may_mount=True):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=512m", "tmpfs", folder]
    may_mount = may_mount and shutil.which("mount")
    if not may_mount or subprocess.run(mount, capture_output=True, check=False).returncode:
        yield SizeLimit()
        return
    try:
        yield SmallDisk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
