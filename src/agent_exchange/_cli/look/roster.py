"""The table of agents. What needs the person comes first, and a column that is empty for all is left out."""

import json

from rich.console import Group
from rich.table import Table
from rich.text import Text

from agent_exchange._cli.display import age, coloured, count_of, one_line, plain, workspace_of
from agent_exchange._protocol.results import AgentInfo
from agent_exchange._protocol.states import State

_DETAILS = ("PERMISSIONS", "WORKSPACE", "BRANCH", "ROLE")
# In fewer columns than this, the details share one, a line each.
_WIDE = 130
_MOST_PATHS = 5
_RISKS = {
    "overwrite": ", so one may overwrite the other",
    "merge_conflict": " in two worktrees, so a merge may conflict",
}


def agents_table(agents: list[AgentInfo], width: int) -> Group:
    needy_teams = {agent.get("team", "") for agent in agents if _needs_person(agent)}
    agents = sorted(
        agents,
        key=lambda agent: (
            agent.get("team", "") not in needy_teams,
            agent.get("team", "").lower(),
            not _needs_person(agent),
            agent["state"] == State.OFFLINE,
        ),
    )
    has_teams = any("team" in agent for agent in agents)
    rows = [_row(agent, indent="  " * has_teams) for agent in agents]
    rows = rows if width >= _WIDE else list(map(_narrowed, rows))
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    table = Table(box=None, pad_edge=False, header_style="dim")
    for title in titles:
        table.add_column(title, overflow="fold", no_wrap=title not in _DETAILS)
    team = None
    for agent, row in zip(agents, rows, strict=True):
        if has_teams and agent.get("team", "") != team:
            team = agent.get("team", "")
            table.add_row(plain(f"{team}/" if team else "no team", "bold underline"))
        table.add_row(*(row[title] for title in titles))
    noted = (agent for agent in agents if _needs_person(agent) and not agent.get("stale"))  # its link has a line
    notes = (plain(note, "yellow") for note in dict.fromkeys(agent["note"] for agent in noted))
    said = (one_line(f"{one['name']} last said: {one['last_words']}", "dim") for one in agents if "last_words" in one)
    return Group(table, *notes, *_collision_lines(agents), *said)


def _collision_lines(agents: list[AgentInfo]) -> list[Text]:
    """One for each pair and kind, from the side of the agent that comes first."""
    paths: dict[tuple[str, str, str], list[str]] = {}
    for agent in agents:
        for collision in agent.get("collisions", ()):
            if (collision["with"], agent["name"], collision["kind"]) not in paths:
                quoted = json.dumps(collision["path"], ensure_ascii=False)
                paths.setdefault((agent["name"], collision["with"], collision["kind"]), []).append(quoted)
    lines = []
    for (one, other, kind), shared in paths.items():
        files = ", ".join(shared[:_MOST_PATHS]) + (" and more" if shared[_MOST_PATHS:] else "")
        lines.append(plain(f"{one} and {other} have both edited {files}{_RISKS[kind]}.", "yellow"))
    return lines


def _needs_person(agent: AgentInfo) -> bool:
    return "note" in agent and bool(agent["backlog"] or agent["state"] != State.OFFLINE)


def _row(agent: AgentInfo, indent: str) -> dict[str, Text]:
    state, mail = coloured(agent["state"]), Text(str(agent["backlog"]))
    for cell, since in ((state, agent.get("state_since")), (mail, agent.get("backlog_since"))):
        cell.append(f" {age(since)}" if since else "", "dim")
    return {
        "NAME": plain(indent + agent["name"].rpartition("/")[2], "bold"),
        "HARNESS": plain(agent["harness"]),
        "STATE": state,
        "READY": Text("yes" if agent["ready"] else "no"),
        "MAIL": mail,
        "TOKENS": Text(count_of(agent["tokens"]) if "tokens" in agent else ""),
        "PERMISSIONS": plain(agent.get("permission_mode", "")),
        "WORKSPACE": plain(workspace_of(agent)),
        "BRANCH": plain(agent.get("branch", "")),
        "ROLE": plain(agent.get("role", "")),
    }


def _narrowed(row: dict[str, Text]) -> dict[str, Text]:
    place = Text.assemble(row["WORKSPACE"], (f" on {row['BRANCH'].plain}" if row["BRANCH"] else "", "dim"))
    row["PERMISSIONS"].stylize("dim")
    details = Text("\n").join(filter(None, (place, row["ROLE"], row["PERMISSIONS"])))
    return {title: cell for title, cell in row.items() if title not in _DETAILS} | {"WORKSPACE": details}
