"""What members' branches need from the person. It runs git, so it is looked for apart from the snapshot."""

from contextlib import suppress

from agent_exchange._cli.work.words import word_rivalry
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.results import EndedRequest
from agent_exchange._protocol.work import Worker
from agent_exchange._system.checkout import checkout_of
from agent_exchange._work.branches import Branch, Repository, member_of

from .needs import Need

_UNLANDED = "{branch} is done, but is not on {base}. Run `ax land {branch}`."


class BranchNeeds:
    def __init__(self) -> None:
        # By repository: its branches and bases at the last look, and the conflicts that were found then.
        self._known: dict[str, tuple[object, list[Need]]] = {}

    def among(self, workers: list[Worker], ended: list[EndedRequest]) -> list[Need]:
        checkouts = filter(None, (checkout_of(worker["workspace"]) for worker in workers))
        found = []
        for folder in sorted({str(checkout.repository) for checkout in checkouts}):
            with suppress(AxError, OSError):  # `ax branches` says what is wrong with it
                branches = (repository := Repository(folder, workers)).unmerged()
                found += [*_unlanded(branches, ended), *self._conflicts(folder, repository, branches)]
        return found

    def _conflicts(self, folder: str, repository: Repository, branches: list[Branch]) -> list[Need]:
        bases = {repository.git.tip(base) for base in {branch.settings["base"] for branch in branches}}
        state = bases, [(branch.name, branch.commit) for branch in branches]
        if folder not in self._known or self._known[folder][0] != state:
            self._known[folder] = state, _rivalries(repository, branches)
        return self._known[folder][1]


def _unlanded(unmerged: list[Branch], ended: list[EndedRequest]) -> list[Need]:
    """Work that is done, and that something in the person's checkout has kept from the base."""
    facts = [request["work"] for request in ended if request["ending"] == "done" and "work" in request]
    kept_back = {work.get("commit") for work in facts if "problem" in work}
    return [
        Need("unlanded", _UNLANDED.format(branch=one.name, base=one.settings["base"]), member_of(one))
        for one in unmerged
        if one.commit in kept_back
    ]


def _rivalries(repository: Repository, branches: list[Branch]) -> list[Need]:
    rivals = repository.rivals(branches)
    return [
        Need("conflict", word_rivalry(branch.name, rival["branch"], rival["files"]), member_of(branch))
        for branch in branches
        for rival in rivals[branch.name]
        if branch.name < rival["branch"]
    ]
