"""The one error that AX reports, to people, models and programs alike."""


class AxError(Exception):
    """`code` is stable and meant for programs. `message` gives the cause and the remedy."""

    def __init__(self, code: str, message: str, **details: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.details = details

    def __reduce__(self) -> tuple[object, ...]:
        """So that it can cross from a pool's worker. The default would call the class with the message alone."""
        return Exception.__new__, (type(self), *self.args), self.__dict__

    def as_json(self) -> dict[str, str]:
        return {"error": self.code, "message": self.message, **self.details}


class UsageError(AxError):
    """The command line is wrong, or asks for something that cannot work under AX."""

    def __init__(self, message: str) -> None:
        super().__init__("usage", message)


def too_large(size: int, limit: int | None) -> AxError:
    """With no `limit`: over any that the config could set."""
    named = "the message_bytes limit" + (f" of {limit:,}" if limit else "")
    return AxError("too_large", f"the text has {size:,} bytes, over {named}. Write it to a file and send its path.")


def person_only() -> AxError:
    return AxError("person_only", "only the person may do that. Run it in a terminal of your own.")
