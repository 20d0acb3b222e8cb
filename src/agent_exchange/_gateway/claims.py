"""Which of two machines with one name may use it: the one with the higher *claim*.

Each `ax link` makes a claim that is higher than the one which the other end of the link remembers. It is kept outside
the mailbox, so that a machine which is restored from a backup does not get it too.
"""

import os
import re
from typing import Annotated

from msgspec import Meta

from agent_exchange._system.home import Home, write_private

_CLAIM = r"[0-9]{9}-[0-9a-f]{16}"
Claim = Annotated[str, Meta(pattern=rf"\A(?:{_CLAIM})?\Z")]
# Lower than any other, also than that of a machine which has made none.
GIVEN_UP = f"{0:09}-{0:016}"


def claim_in(text: str) -> str:
    """The one that it starts with, or ""."""
    return found[0] if (found := re.match(_CLAIM, text)) else ""


def claim_above(other: str) -> str:
    return f"{min(int(other[:9] or 0) + 1, 10**9 - 1):09}-{os.urandom(8).hex()}"


class ClaimFile:
    def __init__(self, home: Home, link: str) -> None:
        self._path = home.gateway_lock(link).with_suffix(".claim")

    def read(self) -> str:
        """A link that was restored, or made by AX 0.3, gets one that is lower than any from `ax link`."""
        if not self._path.exists():
            self.write(f"{0:09}-{os.urandom(8).hex()}")
        return claim_in(self._path.read_text(errors="replace"))

    def write(self, claim: str) -> None:
        write_private(self._path, claim, durable=True)
