"""`ax init`: write `ax.toml` from the agents that work in this folder or below it. It replaces no file."""

from pathlib import Path

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.speaker import person
from agent_exchange._launch.worktrees import original_of
from agent_exchange._protocol.addresses import EVERYONE, Address
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Sessions
from agent_exchange._protocol.text import visible
from agent_exchange._system.team_file import FILE_NAME, default_team
from agent_exchange._team.file import compose


def run(words: list[str]) -> int:
    options = Parser("init", "[--json]", "ax init", about="With no agents here, it writes an example.").read(words)
    here = Path.cwd()
    with person(in_team=False) as client:
        sessions = [
            one
            for one in client.call(Sessions())
            if not one["is_attached"] and (one["has_conversation"] or one["launch"])
        ]
    for session in sessions:
        session["workspace"] = original_of(session["workspace"], session["branch"])
    local = {Address.parse(one["address"]): one for one in sessions if Path(one["workspace"]).is_relative_to(here)}
    teams = [address.team for address in local if address.team]
    team = max(teams, key=teams.count, default=default_team(here))
    # A member takes the place of a plain agent of its name.
    members = {
        address.name.lower(): local[address]
        for address in sorted(local)
        if address.team in ("", team) and address.name.lower() != EVERYONE
    }
    path = here / FILE_NAME
    text, incomplete = compose(here, team, list(members.values()))
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise AxError("file_exists", f"{path} exists. Edit it, or remove it and run `ax init` again.") from None
    if incomplete:
        raise AxError(
            "options_unknown",
            f"{path} is written, but with {', '.join(incomplete)} as a comment. AX has not stored all of their "
            "options, and they may be less restricted without them. Complete their `args` there, and run `ax up`.",
        )
    if options.json:
        print_json({"file": str(path), "team": team, "agents": list(members)})
    elif members:
        print(
            visible(
                f"Wrote {path}, with {', '.join(members)}. `ax down` stops them, and `ax up` resumes them as {team}."
            )
        )
    else:
        print(visible(f"Wrote {path}, with an example. Edit it, and then run `ax up`."))
    return DONE
