"""The state folder, and where each thing lives in it. Only its owner may read or write any of it."""

import fcntl
import os
import stat
from pathlib import Path

from agent_exchange._protocol.errors import AxError

_SOCKET_PATH_BYTES = 100  # macOS allows 104, and Linux 108


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.config = root / "config.toml"
        self.last_good_config = root / "config.last-good.toml"
        self.mailbox = root / "mailbox.db"
        self.log = root / "broker.log"
        self.broker_lock = root / "broker.lock"
        self.start_lock = root / "start.lock"
        self.upgrade_lock = root / "upgrade.lock"  # held by a broker that is bringing the mailbox to a new format
        self.broker_command = root / "broker.json"
        self.launches = root / "launches"
        self.hub_file = root / "links" / "hub.toml"
        self.gateway_log = root / "links" / "gateway.log"

    @classmethod
    def locate(cls) -> "Home":
        return cls.at(cls.chosen_path())

    @staticmethod
    def chosen_path() -> Path:
        """It may not exist yet."""
        return Path(os.path.expanduser(os.environ.get("AX_HOME") or "~/.ax"))

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Home":
        return cls(private_folder(Path(os.path.realpath(os.path.expanduser(path)))))

    @property
    def socket(self) -> Path:
        return socket_path(self.root / "broker.sock")

    def launch_folder(self, launch_id: str) -> Path:
        return self.launches / launch_id

    def ticket(self, reservation_id: str) -> Path:
        return self.root / "tickets" / reservation_id

    def waker_lock(self, name: str) -> Path:
        return self.root / "wakers" / f"{_as_file_name(name)}.lock"

    def checker_lock(self, name: str) -> Path:
        return self.root / "checkers" / f"{_as_file_name(name)}.lock"

    def gateway_lock(self, link: str) -> Path:
        return self.root / "links" / f"{link.lower()}.lock"

    def journal(self, name: str) -> Path:
        return self.root / "wakers" / f"{_as_file_name(name)}.journal"


def _as_file_name(address: str) -> str:
    return address.lower().replace("/", ".")


def private_folder(path: Path) -> Path:
    """Make the folder if need be. Refuse one that another user could have put things in."""
    try:
        if not path.parent.exists():
            private_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
        found = path.lstat()
        if found.st_uid != os.geteuid():
            raise AxError("unsafe_home", f"{path} belongs to another user. Set AX_HOME to a folder of your own.")
        if found.st_mode & 0o022:
            raise AxError("unsafe_home", f"other users can write to {path}. Check what is in it, then `chmod 700` it.")
        if stat.S_IMODE(found.st_mode) & 0o077:
            path.chmod(0o700)
    except OSError as error:
        raise AxError("bad_home", f"cannot use the folder {path}: {error.strerror}.") from error
    return path


def socket_path(wanted: Path) -> Path:
    """`wanted`, or a short private stand-in for it when the system could not bind so long a path."""
    if len(os.fsencode(wanted)) <= _SOCKET_PATH_BYTES:
        return wanted
    import hashlib

    # Not TMPDIR: every process must arrive at the same path, whatever its environment.
    folder = private_folder(Path(f"/tmp/ax-{os.geteuid()}"))
    return folder / f"{hashlib.sha256(os.fsencode(wanted)).hexdigest()[:24]}.sock"


def open_private(path: Path, flags: int) -> int:
    private_folder(path.parent)
    return os.open(path, flags | os.O_CREAT, 0o600)


def write_private(path: Path, text: str, *, durable: bool = False) -> Path:
    """Replace the file in one step, so that no reader sees half of it."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(open_private(draft, os.O_WRONLY), "wb") as file:
            file.write(text.encode())
        if durable:
            sync(draft)
        draft.replace(path)
        if durable:
            sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)
    return path


def sync(path: Path) -> None:
    """Put a file, or a folder's list of files, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if someone else has it."""
    descriptor = open_private(path, os.O_RDWR)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
