"""The warnings that the broker has lent for the running turn. Each is given to the model, or given back."""

from .lease import Lease


class LentWarnings:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._texts: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self._texts)

    def hold(self, warnings: list[tuple[int, str]]) -> None:
        self._texts.update(warnings)

    def take(self) -> str:
        return "\n".join(self._release(given=True))

    def give_back(self) -> None:
        self._release(given=False)

    def forget(self) -> None:
        """The lease that they came by is over, so the broker has them again."""
        self._texts = {}

    def _release(self, *, given: bool) -> list[str]:
        texts, self._texts = self._texts, {}
        if texts:
            self._lease.warned(list(texts), given=given)
        return list(texts.values())
