"""`ax down`: stop the whole team, with the peers that it has opened. Conversations and mail stay for `ax up`."""

from pathlib import Path

from agent_exchange._cli.parsing import Parser
from agent_exchange._client.speaker import person
from agent_exchange._launch.worktrees import original_of
from agent_exchange._protocol.operations import Approval, Sessions
from agent_exchange._protocol.results import SavedSession
from agent_exchange._system.checkout import is_same_project
from agent_exchange._team.file import TeamFile

from .running import load_team, stop_and_report


def run(words: list[str]) -> int:
    parser = Parser("down", "[options]", "ax down", about="`ax up` brings it back, in the same conversations.")
    parser.add_argument("-f", "--file", type=Path, help="default: the nearest ax.toml")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask about agents that are at work")
    options = parser.read(words)
    team = load_team(options.file)
    with person(in_team=False) as client:
        approval = client.call(Approval(team.team))
        # Another project may have a team of this name.
        started_from = Path(approval["file"]) if approval else team.path
        is_ours = not started_from.exists() or is_same_project(str(started_from.parent), str(team.path.parent))
        running = [one for one in client.call(Sessions()) if one["launch"] and not one["is_attached"]]
        members = [one for one in running if is_ours and one["address"].lower().startswith(f"{team.team.lower()}/")]
        return stop_and_report(client, members + [one for one in running if _is_described(one, team)], options)


def _is_described(session: SavedSession, team: TeamFile) -> bool:
    """An agent from which `ax init` wrote the file has its plain name until the next `ax up`."""
    facts = session["address"].lower(), session["harness"], original_of(session["workspace"], session["branch"])
    return any(facts == (member.name.lower(), member.harness, member.cwd) for member in team.members)
