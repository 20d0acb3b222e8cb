"""The optional `config.toml`. Every key has a default, and an unknown one is an error."""

import re
import tomllib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from .errors import AxError
from .wire import MAX_MESSAGE_BYTES

Seconds = Annotated[float, Meta(gt=0, le=1e10)]
Positive = Annotated[int, Meta(gt=0, le=10**9)]
TokenCount = Annotated[int, Meta(gt=0, le=2**53)]


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Limits(_Section, frozen=True):
    message_bytes: Annotated[int, Meta(gt=0, le=MAX_MESSAGE_BYTES)] = 65_536
    ttl_seconds: Seconds = 604_800
    sends_per_minute: Annotated[int, Meta(ge=0)] = 60
    thread_depth: Positive = 50
    backlog: Positive = 1_000
    overdue_seconds: Seconds = 1_800
    retry_seconds: Seconds = 60
    tokens_per_day: TokenCount | None = None
    running: Positive = 4
    sleep_seconds: Annotated[float, Meta(ge=0, le=1e10)] = 300
    retention_days: Annotated[float, Meta(ge=0, le=1e6)] = 30


class Agents(_Section, frozen=True):
    follow: bool = False
    text_with_wake: bool = False


class Spawn(_Section, frozen=True):
    window: bool = False
    command: list[Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]] = []
    pass_env: list[Annotated[str, Meta(pattern=r"\A[A-Za-z_][A-Za-z0-9_]*\Z")]] = []


class Files(_Section, frozen=True):
    watch: bool = True


class Notify(_Section, frozen=True):
    enabled: bool = True
    command: str | list[str] = ""


class Broker(_Section, frozen=True):
    idle_seconds: Seconds = 30


class AcpCommand(_Section, frozen=True):
    acp: list[str]


class Config(_Section, frozen=True):
    limits: Limits = Limits()
    agents: Agents = Agents()
    spawn: Spawn = Spawn()
    files: Files = Files()
    notify: Notify = Notify()
    broker: Broker = Broker()
    harnesses: dict[str, AcpCommand] = {}


def parse_config(saved: bytes, source: str) -> Config:
    try:
        tables = tomllib.loads(saved.decode("utf-8-sig"))
        for name, table in tables["harnesses"].items() if isinstance(tables.get("harnesses"), dict) else ():
            if mistake := _mistake_in_harness(name, table):
                raise AxError("bad_config", f"{source}: in [harnesses.{name[:60]}], {mistake}")
        return msgspec.convert(tables, Config)
    except UnicodeDecodeError as error:
        raise AxError("bad_config", f"{source} is not UTF-8. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise AxError("bad_config", f"{source}: {str(error).replace('`$.', '`')}") from error


def _mistake_in_harness(name: str, table: object) -> str:
    """msgspec would not say which entry is wrong."""
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", name):
        return "the name must be at most 32 small letters, digits, `-` and `_`, and begin with a letter."
    match table:
        case {"acp": [str(program), *words], **others} if program and not others:
            if not all(isinstance(word, str) and "\0" not in word for word in (program, *words)):
                return "each word of `acp` must be a text in quotes, with no NUL."
            is_relative = "/" in program and not program.startswith(("/", "~"))
            return f"{program} would differ with each folder. Give its whole path." if is_relative else ""
    return 'there must be one key, with the command as a list of words: `acp = ["program", "--acp"]`.'
