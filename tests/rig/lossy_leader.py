"""A relay between a waker and Grok's real leader, which loses chosen frames as the leader itself does now and then."""

import socket
import struct
import threading
from contextlib import suppress

from agent_exchange._harnesses.grok import SOCKET


class LossyLeader:
    """It takes the place of the leader's socket, so only those who connect from now on go through it."""

    def __init__(self, world):
        (path,) = world.state.glob(f"launches/*/{SOCKET}")
        self.to_lose = []  # the waker's next frame that holds each of these texts
        self.to_withhold = []  # and the leader's
        self._lost = []
        self._real = path.rename(path.with_name("real.sock"))
        self._server = socket.create_server(str(path), family=socket.AF_UNIX)
        world.on_close.append(self._server.close)
        threading.Thread(target=self._accept, daemon=True).start()

    def deliver_late(self):
        """The frame that was lost last arrives after all."""
        leader, frame = self._lost.pop()
        leader.sendall(frame)

    def _accept(self):
        with suppress(OSError):
            while True:
                waker, leader = self._server.accept()[0], socket.socket(socket.AF_UNIX)
                leader.connect(str(self._real))
                threading.Thread(target=self._pass_on, args=[waker, leader, self.to_lose], daemon=True).start()
                threading.Thread(target=self._pass_on, args=[leader, waker, self.to_withhold], daemon=True).start()

    def _pass_on(self, source, target, to_lose):
        with suppress(OSError), source, source.makefile("rb") as stream:
            while length := stream.read(4):
                frame = length + stream.read(*struct.unpack(">I", length))
                if text := next((text for text in to_lose if text.encode() in frame), None):
                    self._lost.append((target, frame))
                    to_lose.remove(text)
                else:
                    target.sendall(frame)
            target.shutdown(socket.SHUT_RDWR)
