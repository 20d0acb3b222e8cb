"""The options with which a conversation is reopened. It is never less restricted than it was.

What is stored is exactly what was typed, less the opening prompt and what chose the conversation. An option whose value
may not be stored leaves only its name, and AX then reopens nothing until the person has typed it again.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.results import Options, SavedSession
from agent_exchange.adapter import Arguments, Harness

FORGET_FLAG = "--forget-options"
_PLACEHOLDER = "VALUE"


def read_arguments(harness: Harness, words: Sequence[str], *our_flags: str) -> Arguments:
    return Arguments(words, {*harness.valued, *our_flags}, harness.optional, harness.variadic, harness.switches)


def to_store(harness: Harness, arguments: Arguments) -> Options:
    kept, secret = [], []
    for option in _lasting(harness, arguments):
        if _may_store(harness, option):
            kept.append(option.words)
        else:
            secret.append(harness.subject(option))
    variables = [name for name in harness.restricting_variables if os.environ.get(name)]
    return Options(kept=kept, secret=secret, variables=variables, exact=True)


def digest_of(harness: Harness, arguments: Arguments, salt: str) -> str:
    """Tells whether two launches have the same options, even those whose values are not stored."""
    if not (words := [word for option in _lasting(harness, arguments) for word in option.words]):
        return ""
    from hashlib import blake2s

    return blake2s(os.fsencode("\0".join([salt, *words])), digest_size=4).hexdigest()


def without_opening(harness: Harness, arguments: Arguments) -> list[str]:
    """For a conversation that has had its opening prompt."""
    options = list(_lasting(harness, arguments))
    if unclear := next((option for option in options if option.positionals), None):
        flag = unclear.flags[0]
        raise UsageError(
            f"AX does not know {flag}, so it cannot tell whether the next word is its value or an opening prompt. "
            f"Write {flag}={_PLACEHOLDER} as one word, or put the prompt first."
        )
    return [word for option in options for word in option.words]


def _lasting(harness: Harness, arguments: Arguments) -> Iterator[Arguments]:
    options = map(arguments.with_words, arguments.options())
    return (option for option in options if not _is_for_one_launch(harness, option))


def _is_for_one_launch(harness: Harness, option: Arguments) -> bool:
    if option.find(*harness.once_only):
        return True
    if option.knows(option.flags[0]):
        with suppress(AxError):  # it makes sense only beside another
            intent = harness.check(option)
            return not intent.resumes or intent.workspace != "."
    return False


def _may_store(harness: Harness, option: Arguments) -> bool:
    try:
        "".join(option.words).encode()
    except UnicodeEncodeError:
        return False
    if option.words == option.flags:
        return True
    return option.knows(option.flags[0]) and harness.may_store(option)


class EarlierOptions:
    """What a conversation was last launched with."""

    def __init__(self, harness: Harness, session: SavedSession) -> None:
        self._harness, self._session, stored = harness, session, session["options"]
        self.is_known = bool(stored)
        self._kept: list[Arguments] = []
        self.withheld = list(stored.get("secret", ()))
        for option in (read_arguments(harness, words) for words in stored.get("kept", ())):
            if stored.get("exact") or option.words != option.flags or option.flags[0] in harness.switches:
                self._kept.append(option)
            else:
                self.withheld.append(option.flags[0])
        self._unset = [name for name in stored.get("variables", ()) if not os.environ.get(name)]

    def outline(self) -> list[str]:
        """All of them, with a placeholder for each value that was not stored."""
        return _words(self._kept, self.withheld)

    def exactly(self) -> list[str]:
        if not self.is_known:
            raise AxError(
                "options_unknown",
                f"AX has no record of the options of {self._session['address']}, and it may have been restricted. "
                f"Add the options that it had to this command, and run it:\n  {self._command([])}",
            )
        if self.withheld or self._unset:
            raise self._refusal(self.outline(), self.withheld)
        return self.outline()

    def check_variables(self) -> None:
        if self._unset:
            raise self._refusal(self.outline(), self.withheld)

    def restrictions_beyond(self, typed: Arguments) -> list[str]:
        """Those that may restrict the agent, and that `typed` does not set anew."""
        return _words(*self._left_out_of(typed))

    def added_to(self, typed: Arguments) -> Arguments:
        """`typed`, with the restrictions that it leaves out."""
        kept, withheld = self._left_out_of(typed)
        words = typed.with_options(_words(kept, withheld)).words
        if withheld or self._unset:
            raise self._refusal(words, withheld)
        return typed.with_words(words)

    def _left_out_of(self, typed: Arguments) -> tuple[list[Arguments], list[str]]:
        harness = self._harness
        settled = {harness.subject(typed.with_words(words)) for words in typed.options()} | set(typed.flags)
        settled |= {flag for group in harness.rivals if not settled.isdisjoint(group) for flag in group}
        settled |= set(harness.unrestricting)

        def is_left_out(option: Arguments) -> bool:
            flag = option.flags[0]
            return settled.isdisjoint([harness.subject(option), f"{flag}={option.value(flag)}"])

        return [*filter(is_left_out, self._kept)], [subject for subject in self.withheld if subject not in settled]

    def _refusal(self, words: list[str], withheld: list[str]) -> AxError:
        return AxError(
            "options_unknown",
            f"{self._session['address']} was launched with {', '.join([*withheld, *self._unset])}. AX has not stored "
            f"that, as it may hold a secret, and the agent may be less restricted without it. Put it back in place of "
            f"{_PLACEHOLDER}, and run:\n  {self._command(words)}\n"
            f"To do without it, leave it out and add {FORGET_FLAG}.",
        )

    def _command(self, words: list[str]) -> str:
        session, variables = self._session, "".join(f"{name}={_PLACEHOLDER} " for name in self._unset)
        folder = session["folder"] if os.path.isdir(session["folder"]) else session["workspace"]
        launch = shlex.join(["ax", session["harness"], "-name", session["address"], *words])
        return f"cd {shlex.quote(folder)} && {variables}{launch}"


def _words(kept: list[Arguments], withheld: list[str]) -> list[str]:
    words = [word for option in kept for word in option.words]
    for subject in withheld:
        flag, _, key = subject.partition(" ")
        words += [flag, key + _PLACEHOLDER]
    return words
