"""The lines of `ax status`, which the console draws too. All are `Text`, so that none is read as markup."""

import sys
import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from rich.text import Text

from agent_exchange._cli.display import age, coloured, console, count_of, one_line, tokens_view
from agent_exchange._protocol.addresses import Address
from agent_exchange._protocol.results import AgentInfo, EndedRequest, OpenRequest, Spending
from agent_exchange._protocol.sessions import Tokens

from .needs import Need
from .snapshot import Snapshot

_URGENT_LABELS = ("dialog", "failed", "blocked", "offline")
_LABEL_CELLS = 10
_PROMPT_LINES = 2
_LEAST_TEXT_CELLS = 12


class _Section(NamedTuple):
    title: str
    rows: list[Text]
    elsewhere: str  # the command that shows what does not fit
    unlisted: int = 0


def print_overview(seen: Snapshot, needs: list[Need], since: float) -> None:
    """On a terminal it fills one screen at most."""
    screen, period = console(), f"since {time.strftime('%b %d %H:%M', time.localtime(since))}"
    width, idle = screen.width, [agent for agent in seen.agents if "last_words" in agent]
    ended = sorted(seen.ended, key=lambda request: request["ending"] in ("done", "cancelled"))
    tally = ", ".join(f"{number} {ending}" for ending, number in Counter(one["ending"] for one in ended).items())
    sections = [
        _Section("Needs you", [row for need in needs for row in _need_rows(need, width)], "ax inbox"),
        _Section("Open", [open_row(request, width) for request in seen.requests], "ax pending"),
        _Section(f"Ended {period}: {tally}", [ended_row(one, width) for one in ended], "ax log", seen.more_ended),
        _Section("Last words", [_last_words_row(agent, width) for agent in idle], "ax agents"),
    ]
    sections, spending = [one for one in sections if one.rows], _spending_rows(seen.tokens, period)
    room = screen.height - _PROMPT_LINES - 1 - len(sections) - len(spending) if sys.stdout.isatty() else sys.maxsize
    lines = [summary(seen, needs)]
    for section, fitting in zip(sections, _share(room, [len(one.rows) for one in sections]), strict=True):
        more = len(section.rows) - fitting + section.unlisted
        hint = f"  (more in `{section.elsewhere}`)" if more else ""
        lines += [Text.assemble((section.title, "bold"), (hint, "dim")), *section.rows[:fitting]]
    for line in (*lines, *spending):
        screen.print(line, no_wrap=True, overflow="ellipsis")


def _share(room: int, wanted: list[int]) -> list[int]:
    """Lines go to each section in turn, and most to the first."""
    given, weights = [0] * len(wanted), [3, 2, 2, 1]
    while room > 0 and given != wanted:
        for index, weight in enumerate(weights[: len(wanted)]):
            more = min(weight, wanted[index] - given[index], room)
            given[index], room = given[index] + more, room - more
    return given


def summary(seen: Snapshot, needs: list[Need]) -> Text:
    count = (
        (f" {len(needs)} need{'s' * (len(needs) == 1)} you ", "bold black on yellow")
        if needs
        else (" nothing needs you ", "green")
    )
    states = Counter(agent["state"] for agent in seen.agents if "members" not in agent)
    facts = [f"{number} {state}" for state, number in states.most_common()] or ["no agents"]
    connected = sum(link["connected"] for link in seen.links)
    facts += [f"{connected} of {len(seen.links)} links up"] if seen.links else []
    return Text.assemble((" AX ", "bold"), count, (f" {' · '.join(facts)}", "dim"))


def is_urgent(need: Need) -> bool:
    return need.label in _URGENT_LABELS


def need_row(need: Need) -> Text:
    badge = Text(need.label, "black on bright_red" if is_urgent(need) else "black on yellow")
    return _labelled(badge, one_line(need.text))


def _need_rows(need: Need, width: int) -> list[Text]:
    """A second line has the rest of a reason, with its remedy, or the way to answer a dialog."""
    if need.dialog:
        row, way = need_row(need), Text(f"ax {'approve' if need.dialog['answerable'] else 'focus'} {need.agent}", "dim")
        return [row + "  " + way] if row.cell_len + 2 + len(way) <= width else [row, _labelled(Text(), way)]
    first, *rest = one_line(need.text).wrap(console(), width - _LABEL_CELLS)
    second = [_labelled(Text(), Text(" ".join(line.plain.strip() for line in rest)))] if rest else []
    return [need_row(need._replace(text=first.plain)), *second]


def _labelled(label: Text, text: Text) -> Text:
    return Text.assemble(label, " " * (_LABEL_CELLS - len(label)), text)


def open_row(request: OpenRequest, width: int) -> Text:
    is_read = request["status"] in ("fetched", "acknowledged")
    word = request.get("step") or ("working" if "progress" in request else "read" if is_read else "unread")
    news = request.get("progress") or ("" if is_read else request.get("reason", ""))
    return _request_row(Text(word, "cyan"), request, request["sent_at"], news, width)


def ended_row(request: EndedRequest, width: int) -> Text:
    news = request.get("answer") or request.get("reason", "")
    if request["ending"] == "done" and (work := request.get("work")) and work.get("files"):
        news = f"[{'landed' if work['landed'] else 'on its branch'}] {news}"
    return _request_row(coloured(request["ending"]), request, request["ended_at"], news, width)


def _request_row(word: Text, request: OpenRequest | EndedRequest, at: str, news: str, width: int) -> Text:
    target = request["target"]
    sender = Address.parse(request["sender"]).seen_from(Address.parse(target).team)
    cost = f" {count_of(request['tokens'])}" if "tokens" in request else ""
    row = _labelled(
        word, Text.assemble((f"{age(at):>3} ", "dim"), (f"{sender} → {target}", "bold"), (cost, "dim"), "  ")
    )
    asked, room = one_line(request["preview"]), width - row.cell_len
    if not news:
        return row + asked
    asked.truncate(max(room * 2 // 5, room - len(news) - 3, _LEAST_TEXT_CELLS), overflow="ellipsis")
    return Text.assemble(row, asked, (" » ", "dim"), one_line(news, "italic"))


def _last_words_row(agent: AgentInfo, width: int) -> Text:
    words, room = agent["last_words"], max(width - len(agent["name"]) - 4, _LEAST_TEXT_CELLS)
    return Text.assemble(
        f"  {agent['name']}: ", one_line(words if len(words) <= room else f"…{words[1 - room :]}", "dim")
    )


def _spending_rows(spending: Spending, period: str) -> list[Text]:
    if not spending:
        return []
    total = Tokens(input=spending["input"], cached=spending["cached"], output=spending["output"])
    rows = [Text.assemble((f"Tokens {period}  ", "bold"), tokens_view(total))]
    return rows + [_shares(parts) for parts in (spending["teams"], spending["agents"]) if parts]


def _shares(parts: Mapping[str, Tokens]) -> Text:
    largest = sorted(parts.items(), key=lambda part: -part[1]["input"] - part[1]["output"])
    return Text("  " + " · ".join(f"{name} {count_of(tokens)}" for name, tokens in largest), "dim")
