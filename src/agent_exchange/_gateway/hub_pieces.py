"""Packets that are larger than a hub takes. Each piece starts with a mark, and the last has a digest of the whole.

If a piece is lost or repeated, so is the packet lost, and its broker sends it again.
"""

from zlib import crc32

from agent_exchange._protocol.wire import MAX_PACKET_BYTES

_FIRST, _MIDDLE, _LAST = b"<", b"+", b">"


def digest(packet: bytes) -> bytes:
    return b"%08x" % crc32(packet)


def cut(packet: bytes, most_bytes: int) -> list[bytes]:
    if len(packet) <= most_bytes:
        return [packet]
    size = most_bytes - 1
    pieces = [(_MIDDLE if start else _FIRST) + packet[start : start + size] for start in range(0, len(packet), size)]
    return [*pieces, _LAST + digest(packet)]


class Pieces:
    """Those that have come so far, by subject."""

    def __init__(self) -> None:
        self._begun: dict[str, bytearray] = {}

    def join(self, subject: str, piece: bytes) -> bytes:
        """Empty until a packet is whole."""
        mark, begun = piece[:1], self._begun.pop(subject, bytearray())
        if mark == _LAST:
            return bytes(begun) if digest(bytes(begun)) == piece[1:] else b""
        if mark == _FIRST:
            begun.clear()
        elif mark != _MIDDLE:
            return piece
        begun += piece[1:]
        if len(begun) <= MAX_PACKET_BYTES:
            self._begun[subject] = begun
        return b""
