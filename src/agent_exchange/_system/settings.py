"""Reading `config.toml`. A mistake in it stops the person's commands, and never a running agent.

So the broker keeps a copy of the last file that was good. This module loads msgspec, which takes longer than all of
`ax send`: import it where it is used.
"""

from contextlib import suppress
from pathlib import Path

from agent_exchange._protocol.config import Config, parse_config
from agent_exchange._protocol.errors import AxError

from .given_files import read_settings
from .home import Home, write_private


def read_config(home: Home, *, keep_copy: bool = False) -> Config:
    """Raises `bad_config`."""
    saved = _read(home.config)
    config = parse_config(saved, str(home.config))
    if keep_copy:
        with suppress(OSError, AxError):  # a full disk is no reason to pass over good settings
            if saved != _read(home.last_good_config):
                write_private(home.last_good_config, saved.decode())
    return config


def config_in_force(home: Home) -> Config:
    """The person's settings, else the last good ones, else the defaults."""
    for path in (home.config, home.last_good_config):
        with suppress(AxError):
            return parse_config(_read(path), str(path))
    return Config()


def _read(path: Path) -> bytes:
    try:
        return read_settings(path) if path.exists() else b""
    except OSError as error:
        raise AxError("bad_config", f"cannot read {path}: {error.strerror}. Mend it, or remove it.") from error
