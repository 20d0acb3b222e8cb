"""`ax status`: the one screen to come back to, or how far one message has got."""

import time

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.operations import Track, Workers

from . import snapshot
from .moments import moment
from .needs import Need, needs_in


def run(words: list[str]) -> int:
    parser = Parser(
        "status",
        "[ID] [options]",
        "ax status",
        "ax status --since 2h",
        "ax status msg_19b5…",
        about="With an id, it shows how far\nthat message has got, and why if it is not moving.",
    )
    parser.add_argument("message_id", metavar="ID", nargs="?")
    parser.add_argument("--since", type=moment, metavar="TIME", help="for what has ended, and the tokens (default 1d)")
    options = parser.read(words)
    if options.message_id is None:
        _show_all(time.time() - snapshot.DAY if options.since is None else options.since, as_json=options.json)
    elif options.since is None:
        _show_message(options.message_id, as_json=options.json)
    else:
        parser.error("--since does not go with an id")
    return DONE


def _show_message(message_id: str, *, as_json: bool) -> None:
    with speaker() as client:
        timeline = client.call(Track(message_id))
    if as_json:
        print_json(timeline)
    else:
        from agent_exchange._cli.display import console, timeline_view

        console().print(timeline_view(timeline))


def _show_all(since: float, *, as_json: bool) -> None:
    with speaker(in_team=False) as client:
        seen, workers = snapshot.take(client, since), client.call(Workers())
    needs = needs_in(seen)
    if workers:
        from .branch_needs import BranchNeeds

        needs += BranchNeeds().among(workers, seen.ended)
    if as_json:
        lists = {"needs_you": list(map(_as_json, needs)), "open": seen.requests, "ended": seen.ended}
        print_json({**lists, "more_ended": seen.more_ended, "tokens": seen.tokens})
    else:
        from .overview import print_overview

        print_overview(seen, needs, since)


def _as_json(need: Need) -> dict[str, object]:
    entry = need.thread and (need.thread.stuck if need.label == "stuck" else need.thread.unread[-1])
    facts = {"agent": need.agent, "message_id": entry and entry["message_id"], "dialog": need.dialog}
    return {"kind": need.label, "text": need.text} | {key: value for key, value in facts.items() if value}
