"""Paths that the person gives. One may lead to a pipe, a device or a file with no end, and none may hang a command."""

import errno
import os
import stat
from pathlib import Path

_MAX_BYTES = 1 << 20
_KINDS = {stat.S_IFDIR: "folder", stat.S_IFIFO: "pipe", stat.S_IFSOCK: "socket"}


def check_regular(path: Path) -> None:
    """Raises OSError. It opens nothing, as merely opening a device can have an effect."""
    if (kind := stat.S_IFMT(path.stat().st_mode)) != stat.S_IFREG:
        raise OSError(errno.EINVAL, f"it is a {_KINDS.get(kind, 'device')}, and not a regular file", str(path))


def read_settings(path: Path, *, may_be_pipe: bool = False) -> bytes:
    """Raises OSError. A pipe that nobody writes to reads as empty."""
    if not (may_be_pipe and path.is_fifo()):
        check_regular(path)
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        os.set_blocking(file.fileno(), True)
        saved = file.read(_MAX_BYTES + 1)
    if len(saved) > _MAX_BYTES:
        raise OSError(errno.EFBIG, f"it is over {_MAX_BYTES >> 20} MB, which is too large for settings", str(path))
    return saved
