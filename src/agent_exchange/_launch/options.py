"""Which of a launch's arguments a resume repeats. An opening prompt is never among them, and no secret is stored."""

import re
import shlex
from contextlib import suppress

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.results import Options
from agent_exchange.adapter import Arguments, Harness

_SECRET_WORD = r"key|token|secret|passw|credential|authorization|bearer|cookie|headers|\benv\b"
# Anything could be inside JSON, a table or a URL's query, and a long run of letters and digits may be a key.
_SECRET_SHAPE = r"(?:^|=)\s*[{\[]|://[^/\s]*@|://\S*\?|\bsk-|(?=[A-Za-z]*\d)[A-Za-z0-9]{32}"


def repeatable(harness: Harness, arguments: Arguments) -> list[list[str]]:
    """Each flag with its values."""
    return [option for option in arguments.options() if not _is_for_this_launch(harness, arguments.with_words(option))]


def _is_for_this_launch(harness: Harness, option: Arguments) -> bool:
    if option.find(*harness.once_only):
        return True
    with suppress(AxError):  # it makes sense only beside another
        intent = harness.check(option)
        return not intent.resumes or intent.workspace != "."
    return False


def to_store(harness: Harness, arguments: Arguments) -> Options:
    options = repeatable(harness, arguments)
    return Options(
        kept=[option for option in options if not _may_hold_secret(option)],
        secret=[_flag_of(option) for option in options if _may_hold_secret(option)],
    )


def _may_hold_secret(option: list[str]) -> bool:
    if any(re.search(r"[\ud800-\udfff]", word) for word in option):  # bytes that are not UTF-8 cannot be stored
        return True
    if any(re.search(_SECRET_SHAPE, word) for word in option):
        return True
    # As in `--api-key VALUE` and `-c some.token=VALUE`. A small number, as for a limit on tokens, is no secret.
    name, _, value = "=".join(option).rpartition("=")
    return bool(re.search(_SECRET_WORD, name, re.IGNORECASE)) and not re.fullmatch(r"\d{1,7}", value)


def _flag_of(option: list[str]) -> str:
    return option[0].partition("=")[0] if option[0].startswith("--") else option[0][:2]


def left_out(name: str, earlier: Options, present: Options) -> str:
    """What to tell the person who has launched a conversation again without some of its earlier options."""
    flags = {*map(_flag_of, present["kept"]), *present["secret"]}
    missing = [shlex.join(option) for option in earlier.get("kept", ()) if _flag_of(option) not in flags]
    missing += [f"{flag} …" for flag in earlier.get("secret", ()) if flag not in flags]
    if not missing:
        return ""
    remedy = "launch it again with them" if flags or earlier.get("secret") else f"run `ax resume {name}`"
    return f"this launch leaves out the earlier options {' '.join(missing)}. To have them, exit and {remedy}."
