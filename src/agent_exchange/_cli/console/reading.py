"""Mail and agents in full. A message is drawn as Markdown in which nothing links, hides or steers the terminal."""

from markdown_it import MarkdownIt
from rich.console import RenderableType
from rich.markdown import Markdown
from rich.text import Text

from agent_exchange._cli.display import coloured, local_time, plain, span, workspace_of
from agent_exchange._cli.text import outcome_of, word_for
from agent_exchange._cli.work.words import word_work
from agent_exchange._protocol.results import AgentInfo, LogEntry
from agent_exchange._protocol.text import visible

# Without these rules, a link shows its address, a tag stays in sight, and no entity becomes a control character.
_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable("table")
    .disable(["link", "image", "autolink", "reference", "entity"])
)
_MOST_FOR_MARKDOWN = 70_000
_LAST_CHARACTERS = 100


def entries_view(entries: list[LogEntry]) -> Text:
    parts = []
    for entry in entries:
        text = plain(entry["text"].rstrip()) + Text("… Enter shows all of it." if entry.get("is_cut") else "", "dim")
        parts.append(Text("\n").join(filter(None, (heading(entry), text, _reason(entry)))))
    return Text("\n\n").join(parts)


def heading(entry: LogEntry) -> Text:
    facts = f"\n{local_time(entry['sent_at']):%b %d %H:%M:%S}  {entry['message_id']}"
    ends = f"{entry['sender']} → {entry['recipient']}" + (f" ({outcome})" if (outcome := outcome_of(entry)) else "")
    return Text.assemble((f"{ends}  ", "bold"), coloured(word_for(entry)), (facts, "dim"))


def footing(entry: LogEntry) -> Text:
    began = local_time(entry["sent_at"])
    steps = (
        f"{step['event']}\xa0{span((local_time(step['at']) - began).total_seconds())}" for step in entry["events"][-12:]
    )
    return Text("\n").join(filter(None, (Text(" · ".join(steps), "dim italic"), _reason(entry))))


def _reason(entry: LogEntry) -> Text:
    facts = (word_work(entry["work"]) if "work" in entry else "", entry.get("reason", ""))
    return plain("\n".join(filter(None, facts)), "yellow" if entry.get("stuck") else "dim")


def body(text: str, *, is_raw: bool) -> RenderableType:
    if is_raw or len(text) > _MOST_FOR_MARKDOWN:
        return plain(text)
    markdown = Markdown("", hyperlinks=False)
    markdown.parsed = _PARSER.parse(visible(text))
    for token in (child for block in markdown.parsed for child in block.children or ()):
        if token.type == "softbreak":  # much mail is plain text, whose lines matter
            token.type = "hardbreak"
    return markdown


def agent_view(agent: AgentInfo) -> Text:
    place = workspace_of(agent) + (f" on {agent['branch']}" if "branch" in agent else "")
    facts = [f"said: {agent['last_words'][-_LAST_CHARACTERS:]}"] if "last_words" in agent else []
    facts += [agent["harness"], agent.get("role", ""), place, agent.get("permission_mode", "")]
    facts += [f"edited {', '.join(agent['files'])}"] if agent.get("files") else []
    note = plain(f"{agent['note']} ", "yellow") if "note" in agent else Text(f"{agent['name']} ", "bold")
    return Text.assemble(note, plain(" ".join(" · ".join(filter(None, facts)).split()), "dim"))
