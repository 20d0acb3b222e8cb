"""The blocking client. It uses the standard library alone, as it loads in every bridge and every command."""

from .client import Client, copies_in, new_key
from .connection import Connection

__all__ = ["Client", "Connection", "copies_in", "new_key"]
