"""The console's rows and panels. All are built as `Text`, so that no message is read as markup."""

from rich.text import Text

from agent_exchange._cli.display import coloured, local_time, plain, span, state_of, workspace_of
from agent_exchange._protocol.links import LinkInfo
from agent_exchange._protocol.results import AgentInfo, LogEntry
from agent_exchange._protocol.states import Policy

from .snapshot import Thread

AGENT_COLUMNS = ("agent", "harness", "state", "mail", "workspace")


def agent_row(agent: AgentInfo) -> list[Text]:
    state = state_of(agent)
    if agent["policy"] != Policy.ACCEPT:
        state.append(f", {agent['policy']}", "yellow")
    backlog = str(agent["backlog"] or "")
    return [plain(agent["name"], "bold"), plain(agent["harness"]), state, plain(backlog), plain(_place(agent), "dim")]


def _place(agent: AgentInfo) -> str:
    return workspace_of(agent).replace("\n", " ")


def links_line(links: list[LinkInfo]) -> Text:
    """Those that are away come first, as the line may be cut short."""
    return Text(" · ").join(
        Text.assemble(f"{link['machine']} ", ("connected", "green") if link["connected"] else ("away", "yellow"))
        + Text(f", {link['waiting']} waiting" if link["waiting"] else "")
        for link in sorted(links, key=lambda link: link["connected"])
    )


def thread_row(thread: Thread) -> Text:
    first, last = thread.entries[0], thread.entries[-1]
    flag = ("! ", "bold yellow") if thread.stuck else ("● ", "bold cyan") if thread.unread else "  "
    return Text.assemble(
        flag,
        (f"{first['sender']} → {first['recipient']}", "bold"),
        (f" {local_time(last['sent_at']):%H:%M}", "dim"),
        (f" ({len(thread.entries)})" if len(thread.entries) > 1 else "", "dim"),
        "\n  ",
        plain(" ".join(first["text"][:200].split())),
    )


def thread_view(thread: Thread) -> Text:
    return Text("\n\n").join(map(_entry_view, thread.entries))


def _entry_view(entry: LogEntry) -> Text:
    began = local_time(entry["sent_at"])
    steps = (f"{step['event']}\xa0{span((local_time(step['at']) - began).total_seconds())}" for step in entry["events"])
    lines = [
        Text.assemble((f"{entry['sender']} → {entry['recipient']}  ", "bold"), coloured(entry["status"])),
        Text(f"{began:%b %d %H:%M:%S}  {entry['message_id']}", "dim"),
        plain(entry["text"].rstrip()),
        Text(" · ".join(steps), "dim italic"),
    ]
    if "reason" in entry:
        lines.append(plain(entry["reason"], "yellow" if entry.get("stuck") else "dim"))
    return Text("\n").join(lines)
