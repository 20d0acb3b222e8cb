"""The working folder, which may have been deleted, or have a name that is not text."""

import os

from agent_exchange._protocol.errors import AxError


def working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise AxError("bad_folder", "the working folder has been deleted. Go to one that exists with `cd`.") from None


def check_storable(folder: str) -> str:
    """An agent's folder is stored, so that it can be resumed there."""
    try:
        folder.encode()
    except UnicodeEncodeError:
        text = f"the name of the folder {folder} is not UTF-8, or not under this locale. Rename it, or set LANG."
        raise AxError("bad_folder", text) from None
    return folder
