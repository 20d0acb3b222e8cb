"""What `ax up`, `ax resume`, `ax down` and `ax stop` share. Each says what became of every agent."""

import os
import sys
import textwrap
import time
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from agent_exchange._cli.catalog import DONE, FAILED
from agent_exchange._cli.parsing import Parser, seconds
from agent_exchange._cli.text import confirm, print_json
from agent_exchange._client import Client
from agent_exchange._client.speaker import person
from agent_exchange._launch.tickets import Ticket
from agent_exchange._protocol.addresses import Address
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Approval, Log, Sessions
from agent_exchange._protocol.results import SavedSession
from agent_exchange._protocol.states import State, Status
from agent_exchange._protocol.text import visible
from agent_exchange._system.checkout import checkout_of
from agent_exchange._system.process import poll
from agent_exchange._system.working_folder import working_folder
from agent_exchange._team import file
from agent_exchange._team.changes import folder_of, is_at_work
from agent_exchange._team.setups import failed_setups, retry_setups
from agent_exchange._team.starting import Report, Starter, Verdict
from agent_exchange._team.stopping import stop_all
from agent_exchange._terminals import Unconfirmed, locate_pane, remote_control_advice, terminal_from

_OFFLINE_SECONDS = 5
_STOPPED = {
    "offline": "was not running",
    "stopped": "stopped",
    "killed": "did not end when asked, and was killed",
    "outlived": "stopped, but a command that it started could not be ended. It may run as another user",
    "running": "is still connected, but not as the process that AX launched. Exit it in its terminal",
}


def add_start_options(parser: Parser) -> None:
    parser.add_argument("--detached", action="store_true", help="open them in a tmux session, and do not attach")
    parser.add_argument("--timeout", type=seconds, default=120, metavar="TIME", help="to be ready in (default 2m)")


def say(text: str, options: Namespace) -> None:
    """With --json, standard output has the JSON alone."""
    print(visible(text), file=sys.stderr if options.json else sys.stdout, flush=True)


def load_team(given: Path | None) -> file.TeamFile:
    """A member's worktree has a copy of the file, and may have changed it, but belongs to the team that made it."""
    here = None if given else checkout_of(working_folder())
    if here and (here.root / ".git").is_file():
        with person(in_team=False) as client:
            members = (one for one in client.call(Sessions()) if one["branch"] and "/" in one["address"])
            teams = (one["address"].partition("/")[0] for one in members if checkout_of(one["workspace"]) == here)
            approved = (Path(one["file"]) for team in teams if (one := client.call(Approval(team))))
            given = next(filter(Path.is_file, approved), None)
    return file.load(given)


def settled_sessions(client: Client, names: list[str]) -> list[SavedSession]:
    """An agent counts as running until its waker has noticed that its harness has ended, so this waits for that."""

    def is_ending(session: SavedSession) -> bool:
        if session["is_attached"] or not session["launch"]:
            return False
        folder = folder_of(client, session)
        return not folder or not folder.harness_process().alive()

    poll(lambda: not any(map(is_ending, client.call(Sessions(names)))), _OFFLINE_SECONDS)
    return client.call(Sessions(names))


def start_and_report(client: Client, tickets: list[Ticket], known: list[Report], options: Namespace) -> int:
    """`known` is about those that are not to be started."""
    members = {one["address"]: folder_of(client, one) for one in client.call(Sessions()) if "/" in one["address"]}
    panes = {name: folder.record.terminal for name, folder in members.items() if folder and folder.record.terminal}
    anchors = {Address.parse(name).team: pane for name, pane in panes.items()}
    retry_setups(client, [report.name for report in known])
    starter, began, reports = Starter(client, anchors, detached=options.detached), time.monotonic(), []
    for report in known:
        reports.append(report := _with_blocking_mail(client, report))
        say(_describe(report), options)
    if (
        tickets
        and not options.detached
        and (advice := remote_control_advice(os.environ))
        and not locate_pane(os.environ)
    ):
        say(advice, options)
    for report in starter.start(tickets, options.timeout, lambda news: say(news, options)):
        reports.append(report := _with_blocking_mail(client, report))
        say(_describe(report, time.monotonic() - began), options)
    started = [report.name for report in reports if report.verdict in (Verdict.READY, Verdict.RUNNING)]
    for failure in failed_setups(client, started, lambda news: say(news, options)):
        reports = [failure if report.name == failure.name else report for report in reports]
        say(_describe(failure), options)
    if options.json:
        print_json(
            [{"name": one.name, "status": one.verdict, **({"note": one.note} if one.note else {})} for one in reports]
        )
    needy_first = sorted(reports, key=lambda one: one.verdict is not Verdict.WAITING)
    panes |= starter.panes
    if name := next((one.name for one in needy_first if one.verdict is not Verdict.FAILED and one.name in panes), None):
        terminal = terminal_from(panes[name])
        with suppress(AxError, Unconfirmed):  # it has closed since
            if advice := terminal.way_there() if options.detached else terminal.focus(os.environ, name):
                say(advice, options)
    return DONE if all(one.verdict in (Verdict.READY, Verdict.RUNNING) for one in reports) else FAILED


def _with_blocking_mail(client: Client, report: Report) -> Report:
    """After a crash an agent can be ready, and yet get no mail until the person has decided about one message."""
    if report.verdict not in (Verdict.READY, Verdict.RUNNING):
        return report
    entries = client.call(Log(agent=report.name, statuses=(Status.UNCERTAIN,), characters=1))
    blocking = (one for one in entries if one["recipient"].lower() == report.name.lower())
    lines = [f"Its mail waits behind {one['message_id']}: {one.get('reason', '')}" for one in blocking]
    return report._replace(note="\n".join(filter(None, [report.note, *lines])))


def _describe(report: Report, after: float | None = None) -> str:
    words = {Verdict.RUNNING: "already running", Verdict.READY: f"ready after {after or 0:.1f} s"}
    note = f"\n{textwrap.indent(report.note, '    ')}" if report.note else ""
    return f"{report.name}: {words.get(report.verdict, report.verdict)}{note}"


def report_running(session: SavedSession) -> Report:
    name = session["address"]
    if session["ready"] and session["state"] != State.WAITING:
        return Report(name, Verdict.RUNNING)
    return Report(name, Verdict.WAITING, f"It runs, but is {session['state']}. See `ax agents` and `ax focus {name}`.")


def stop_and_report(client: Client, sessions: list[SavedSession], options: Namespace) -> int:
    busy = [one["address"] for one in sessions if is_at_work(one)]
    if (
        busy
        and not options.yes
        and sys.stdin.isatty()
        and not confirm(f"At work: {', '.join(busy)}. Stop all the same?")
    ):
        raise AxError("declined", "nothing was stopped.")
    results = stop(client, sessions)
    if options.json:
        print_json([{"name": name, "status": status} for name, status in results.items()])
    else:
        print("\n".join(f"{name}: {_STOPPED[status]}" for name, status in results.items()) or "No such agent runs.")
    return FAILED if {"outlived", "running"} & {*results.values()} else DONE


def stop(client: Client, sessions: list[SavedSession]) -> dict[str, str]:
    """Returns what has become of each."""
    if not sessions:
        return {}
    folders = {one["address"]: folder for one in sessions if (folder := folder_of(client, one))}
    killed, outlived = stop_all(list(folders.values()))

    def still_running() -> set[str]:
        return {one["address"] for one in client.call(Sessions()) if one["launch"]} & folders.keys()

    poll(lambda: not still_running(), _OFFLINE_SECONDS)  # so that a resume which follows at once finds the names free
    results = dict.fromkeys((one["address"] for one in sessions), "offline")
    for status, names in (
        ("stopped", folders),
        ("killed", killed),
        ("outlived", outlived),
        ("running", still_running()),
    ):
        results |= dict.fromkeys(names, status)
    return results
