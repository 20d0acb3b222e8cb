"""The blocking client. It uses the standard library alone, as it loads in every bridge and every command."""

from .client import Client
from .connection import Connection
from .operations import copies_in, new_key

__all__ = ["Client", "Connection", "copies_in", "new_key"]
