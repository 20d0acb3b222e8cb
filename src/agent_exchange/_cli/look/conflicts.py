"""Members' branches that conflict with each other. It runs git, so it is looked for apart from the snapshot."""

from contextlib import suppress

from agent_exchange._cli.work.words import word_rivalry
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.work import Worker
from agent_exchange._system.checkout import checkout_of
from agent_exchange._work.branches import Branch, Repository, member_of

from .needs import Need


class Conflicts:
    def __init__(self) -> None:
        # By repository: its branches and bases at the last look, and what was found then.
        self._known: dict[str, tuple[object, list[Need]]] = {}

    def among(self, workers: list[Worker]) -> list[Need]:
        checkouts = filter(None, (checkout_of(worker["workspace"]) for worker in workers))
        found = []
        for folder in sorted({str(checkout.repository) for checkout in checkouts}):
            with suppress(AxError, OSError):  # `ax branches` says what is wrong with it
                found += self._in_repository(folder, Repository(folder, workers))
        return found

    def _in_repository(self, folder: str, repository: Repository) -> list[Need]:
        branches = repository.branches()
        bases = {repository.git.tip(base) for base in {branch.settings["base"] for branch in branches}}
        state = bases, [(branch.name, branch.commit) for branch in branches]
        if folder not in self._known or self._known[folder][0] != state:
            self._known[folder] = state, _needs(repository, branches)
        return self._known[folder][1]


def _needs(repository: Repository, branches: list[Branch]) -> list[Need]:
    rivals = repository.rivals(branches)
    return [
        Need("conflict", word_rivalry(branch.name, rival["branch"], rival["files"]), member_of(branch))
        for branch in branches
        for rival in rivals[branch.name]
        if branch.name < rival["branch"]
    ]
