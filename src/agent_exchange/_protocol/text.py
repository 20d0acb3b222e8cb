"""Text from a peer is shown as text: nothing in it may steer a terminal."""

import re

# Controls but tab and newline, the marks that reorder a line, and the stand-ins for bytes that were not UTF-8.
_UNSAFE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def visible(text: str) -> str:
    """`text` with nothing in it that a terminal would obey."""
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def as_line(text: str) -> str:
    """Another program's words, made fit to be stored."""
    return text[:2000].encode(errors="replace").decode()
