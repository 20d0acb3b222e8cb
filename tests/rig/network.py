"""Two network namespaces with one cable between them, where the system allows that. Elsewhere both are loopback."""

import ctypes
import os
import subprocess
import sys
from contextlib import contextmanager, nullcontext

from .sandbox import find_program

_NETWORK = 0x40000000  # CLONE_NEWNET
_libc = ctypes.CDLL(None)


def _current():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _new():
    """None unless this thread can both leave its namespace and come back."""
    if sys.platform != "linux" or not find_program("ip"):
        return None
    with open(_current(), "rb") as home:
        if _libc.setns(home.fileno(), _NETWORK) or _libc.unshare(_NETWORK):
            return None
        made = _current()
        assert _libc.setns(home.fileno(), _NETWORK) == 0
        return made


class Side:
    def __init__(self, namespace, address):
        self.namespace, self.address = namespace, address if namespace else "127.0.0.1"

    def entered(self):
        """Sockets and processes that this thread makes meanwhile belong to this side."""
        return self._entered() if self.namespace else nullcontext()

    @contextmanager
    def _entered(self):
        with open(_current(), "rb") as home:
            assert _libc.setns(self.namespace, _NETWORK) == 0
            try:
                yield
            finally:
                assert _libc.setns(home.fileno(), _NETWORK) == 0

    def ip(self, command, **options):
        with self.entered():
            subprocess.run([find_program("ip"), *command.split()], check=True, **options)


class Network:
    def __init__(self):
        self.near, self.far = Side(_new(), "10.99.0.1"), Side(_new(), "10.99.0.2")
        self.is_real = self.near.namespace is not None
        if self.is_real:
            far = self.far.namespace
            self.near.ip(f"link add near type veth peer name far netns /proc/self/fd/{far}", pass_fds=[far])
            for name, side in (("near", self.near), ("far", self.far)):
                for command in (f"address add {side.address}/24 dev {name}", f"link set {name} up", "link set lo up"):
                    side.ip(command)

    def plug(self, *, is_in):
        self.far.ip(f"link set far {'up' if is_in else 'down'}")

    def close(self):
        for side in (self.near, self.far) if self.is_real else ():
            os.close(side.namespace)
