"""The file with one machine's way to its hub. It holds a secret, so no error here repeats any of its values."""

import re
import ssl
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from agent_exchange._protocol.envelopes import Name
from agent_exchange._protocol.errors import AxError
from agent_exchange._system.given_files import read_settings
from agent_exchange._system.toml import to_toml

# With no `@`, as an address may be shown, and must hold no password.
Server = Annotated[str, Meta(pattern=r"\A(?:tls|nats)://[^\s@/]+\Z")]
# nats-py takes the line after each heading unchecked, and searches for ever if the first heading is missing.
_CREDENTIALS = re.compile(r"BEGIN NATS USER JWT-*\n[\w.-]+\n.*BEGIN USER NKEY SEED-*\nSUA[A-Z2-7]{55}\n", re.DOTALL)


class HubFile(Struct, forbid_unknown_fields=True, omit_defaults=True):
    machine: Name
    servers: Annotated[list[Server], Meta(min_length=1)]
    user: str = ""
    password: str = ""
    token: str = ""
    credentials: str = ""  # the text of a NATS .creds file
    certificate: str = ""  # to trust for the servers, as PEM. Without it, the system's are trusted
    replicas: Annotated[int, Meta(ge=1, le=5)] = 1

    def __post_init__(self) -> None:
        self.certificate, self.credentials = _unindented(self.certificate), _unindented(self.credentials)
        if self.certificate:
            self.trust()
        if self.credentials and not _CREDENTIALS.search(self.credentials):
            raise ValueError("`credentials` must be the whole text of a .creds file, not its path")

    def trust(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cadata=self.certificate)
        except (ssl.SSLError, TypeError):
            raise ValueError("`certificate` is not the text of a PEM certificate") from None

    def as_toml(self) -> str:
        return "".join(f"{key} = {to_toml(value)}\n" for key, value in msgspec.to_builtins(self).items())


def _unindented(pasted: str) -> str:
    return "".join(f"{line.strip()}\n" for line in pasted.splitlines())


def read_hub_file(path: Path) -> HubFile:
    try:
        return msgspec.convert(tomllib.loads(read_settings(path, may_be_pipe=True).decode("utf-8-sig")), HubFile)
    except OSError as error:
        raise AxError("bad_file", f"cannot read {path}: {error.strerror}. `ax hub add` writes such a file.") from None
    except UnicodeDecodeError:
        raise AxError("bad_file", f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        cause = str(error).replace("`$.", "`")
        raise AxError("bad_file", f"{path} is not a hub file: {cause}. `ax hub add` writes one.") from None
