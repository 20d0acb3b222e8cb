"""What git's own files say about a folder. It runs no git, so the broker can ask."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# The folder of those that AX makes. It is inside the checkout, where most harnesses trust it as they trust the project.
WORKTREES = ".ax-worktrees"


class Checkout(NamedTuple):
    root: Path
    repository: Path  # the same for all worktrees of one repository
    branch: str  # empty if none is checked out


def checkout_of(folder: str) -> Checkout | None:
    for root in (Path(folder), *Path(folder).parents) if folder else ():
        with suppress(OSError, ValueError):
            own = root / ".git"
            if own.is_file():
                own = root / own.read_text().removeprefix("gitdir:").strip()
            head, shared = (own / "HEAD").read_text().strip(), own / "commondir"
            repository = own / shared.read_text().strip() if shared.exists() else own
            branch = head.partition("ref: refs/heads/")[2]
            # A repository that keeps its references in a table has this in the file.
            return Checkout(root, repository.resolve(), "" if branch == ".invalid" else branch)
    return None


def is_same_project(one: str, other: str) -> bool:
    """The same folder, or its twin in another worktree."""
    if Path(one).resolve() == Path(other).resolve():
        return True
    first, second = checkout_of(one), checkout_of(other)
    if not first or not second or first.repository != second.repository:
        return False
    return Path(one).relative_to(first.root) == Path(other).relative_to(second.root)
