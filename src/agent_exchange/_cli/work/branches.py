"""`ax branches`: how each member's branch stands to the base and to the others."""

from agent_exchange._cli.catalog import FAILED
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_result
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Workers
from agent_exchange._system.working_folder import working_folder
from agent_exchange._work.branches import BranchInfo, Repository

from .words import word_paths, word_rivalry


def run(words: list[str]) -> int:
    parser = Parser("branches", "[--prune] [--json]", "ax branches", "ax branches --prune")
    parser.add_argument("--prune", action="store_true", help="remove those that are merged and clean")
    options = parser.read(words)
    with speaker() as client:
        repository = Repository(working_folder(), client.call(Workers()))
    infos = repository.describe(branches := repository.branches())
    for branch, info in zip(branches, infos, strict=True) if options.prune else ():
        try:
            info["pruned"] = repository.prune(branch)
        except AxError as error:
            info["pruned"], info["problem"] = False, error.message
    lines = _table(infos) if infos else ["No agent has a branch in this repository. See `branch` in ax.toml."]
    code = print_result(options, infos, *lines, *_rivalries(infos))
    return FAILED if any("problem" in info for info in infos) else code


def _table(infos: list[BranchInfo]) -> list[str]:
    rows = [("BRANCH", "MEMBER", "AHEAD", "BEHIND", "STATE")]
    rows += [(one["branch"], one["member"], str(one["ahead"]), str(one["behind"]), _state(one)) for one in infos]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def _state(info: BranchInfo) -> str:
    facts = [
        "merged" if info["merged"] else "checked" if info["checked"] else "unchecked",
        "dirty" if info["dirty"] else "",
        f"conflicts with {info['base']} in {word_paths(info['conflicts'])}" if info["conflicts"] else "",
        "removed" if info.get("pruned") else info.get("problem", ""),
    ]
    return ", ".join(filter(None, facts))


def _rivalries(infos: list[BranchInfo]) -> list[str]:
    return [
        word_rivalry(info["branch"], rival["branch"], rival["files"])
        for info in infos
        for rival in info["conflicts_with"]
        if info["branch"] < rival["branch"]
    ]
