"""Reading a harness's command line without changing it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from agent_exchange._protocol.errors import UsageError


class _Token(NamedTuple):
    flag: str | None  # None for a positional word
    value: str | None
    words: list[str]  # as they were typed


class Arguments:
    """`valued` options always take a value. `optional` ones take the next word unless that is an option.

    `variadic` ones are valued, and also take all further words up to the next option. `switches` take none.
    """

    def __init__(
        self,
        words: Sequence[str],
        valued: Collection[str] = (),
        optional: Collection[str] = (),
        variadic: Collection[str] = (),
        switches: Collection[str] = (),
    ) -> None:
        self.words = list(words)
        self._valued = valued
        self._optional = optional
        self._variadic = variadic
        self._switches = switches
        self._tokens = list(self._scan())

    def _scan(self) -> Iterator[_Token]:
        index = 0
        while index < len(self.words):
            token = self._token_at(index)
            index += len(token.words)
            yield token

    def _token_at(self, index: int) -> _Token:
        word, *following = self.words[index : index + 2]
        if word == "--":
            return _Token(word, None, self.words[index:])
        if not word.startswith("-") or word == "-":
            return _Token(None, word, [word])
        flag, equals, value = word.partition("=")
        if equals and (word.startswith("--") or self._takes_value(flag)):
            return _Token(flag, value, [word])
        if following and (word in self._valued or (word in self._optional and not following[0].startswith("-"))):
            more = takewhile(
                lambda one: not one.startswith("-"), self.words[index + 2 :] if word in self._variadic else ()
            )
            return _Token(word, following[0], [word, *following, *more])
        if not self.knows(word) and self._takes_value(word[:2]):
            return _Token(word[:2], word[2:], [word])
        return _Token(word, None, [word])

    def _takes_value(self, flag: str) -> bool:
        return flag in self._valued or flag in self._optional

    def knows(self, flag: str) -> bool:
        """Whether the adapter has said what this flag takes."""
        return self._takes_value(flag) or flag in self._switches

    @property
    def flags(self) -> list[str]:
        return [token.flag for token in self._tokens if token.flag not in (None, "--")]

    @property
    def positionals(self) -> list[str]:
        """Those before any `--`."""
        return [token.words[0] for token in self._tokens if token.flag is None]

    @property
    def subcommand(self) -> str | None:
        """The first positional word, which may just as well be a prompt."""
        return next(iter(self.positionals), None)

    @property
    def has_prompt(self) -> bool:
        """Whether a word belongs to no option. It may also be a subcommand."""
        return sum(map(len, self.options())) < len(self.words)

    def find(self, *flags: str) -> str | None:
        """The first of `flags` that is there."""
        return next((token.flag for token in self._tokens if token.flag in flags), None)

    def values(self, *flags: str) -> list[str]:
        return [token.value for token in self._tokens if token.flag in flags and token.value is not None]

    def value(self, *flags: str) -> str | None:
        """The last value, which is the one that counts."""
        return next(reversed(self.values(*flags)), None)

    def only(self, *flags: str) -> list[str]:
        """These options with their values, as typed."""
        return [word for token in self._tokens if token.flag in flags for word in token.words]

    def options(self) -> list[list[str]]:
        """Each option with its values, as typed. A flag that is not known has all the words that may be its values."""
        options: list[list[str]] = []
        is_open = False
        for token in self._tokens:
            if token.flag is None:
                if is_open:
                    options[-1] += token.words
            elif token.flag != "--":
                options.append(list(token.words))
                is_open = not self.knows(token.flag) and token.value is None
        return options

    def with_options(self, words: Sequence[str]) -> "Arguments":
        """These and more options, which go last so that none takes a prompt for its value."""
        return self.with_words([*self.without("--").words, *words, *self.only("--")])

    def with_words(self, words: Sequence[str]) -> "Arguments":
        """Other words, read in the same way."""
        return Arguments(words, self._valued, self._optional, self._variadic, self._switches)

    def without(self, *flags: str) -> "Arguments":
        return self._of([token for token in self._tokens if token.flag not in flags])

    def without_positionals(self, count: int) -> "Arguments":
        dropped = [index for index, token in enumerate(self._tokens) if token.flag is None][:count]
        return self._of([token for index, token in enumerate(self._tokens) if index not in dropped])

    def take(self, *flags: str) -> tuple[str | None, "Arguments"]:
        """The value of the first such option, and the arguments without that one."""
        for index, token in enumerate(self._tokens):
            if token.flag in flags:
                if token.value is None:
                    raise UsageError(f"{token.flag} needs a value.")
                return token.value, self._of(self._tokens[:index] + self._tokens[index + 1 :])
        return None, self

    def refuse(self, reasons: Mapping[str, str]) -> None:
        """Stop the launch if one of these flags is there, and say why."""
        if flag := self.find(*reasons):
            raise UsageError(f"{flag} cannot be used with AX: {reasons[flag]}")

    def _of(self, tokens: list[_Token]) -> "Arguments":
        return self.with_words([word for token in tokens for word in token.words])
